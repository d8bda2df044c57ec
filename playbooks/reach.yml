---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: Find the way to `job`, for the commands shell and forward
  hosts: cluster
  gather_facts: false
  vars:
    __allready_short_names: true
    __allready_needs: [job]
    ansible_become: false
  tasks:
    - name: Read the request
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: request}

    - name: Find the job
      ansible.builtin.include_role: {name: allready.cluster.common, tasks_from: identify}
      when: __allready_scope.value.needs_id

    - name: Ask the node
      allready.cluster.manage:
        step: way
        job: "{{ __allready_scope.value.request.job }}"
      when: inventory_hostname in __allready_scope.value.selected
      register: __allready_way

    - name: Choose the job's first node
      allready.cluster.manage:
        step: reached
        scope: "{{ __allready_scope.value }}"
        ways: __allready_way
      run_once: true
