---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: List the login user's jobs
  hosts: cluster
  gather_facts: false
  vars:
    __allready_short_names: true
    ansible_become: false
  tasks:
    - name: Read the request
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: request}

    - name: Ask the node
      allready.cluster.manage:
        step: parts_and_their_fate
        keep_days: "{{ __allready_scope.value.settings[inventory_hostname].keep_days }}"
      when: inventory_hostname in __allready_scope.value.selected
      register: __allready_parts

    - name: Read its notice board
      allready.cluster.manage:
        step: board
      when: __allready_scope.value.request.all_jobs and __allready_parts.value is defined
      register: __allready_board

    - name: List the jobs
      allready.cluster.manage:
        step: listing
        scope: "{{ __allready_scope.value }}"
        parts: __allready_parts
        boards: __allready_board
      run_once: true
