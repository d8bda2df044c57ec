---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: Print the output of `job`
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

    - name: Read the job's logs
      allready.cluster.manage:
        step: logs
        request: "{{ __allready_scope.value.request }}"
        patience: "{{ __allready_scope.value.settings[inventory_hostname].patience }}"
      when: inventory_hostname in __allready_scope.value.selected
      register: __allready_news

    - name: Say how it ended
      allready.cluster.manage:
        step: logged
        scope: "{{ __allready_scope.value }}"
        news: __allready_news
      run_once: true
