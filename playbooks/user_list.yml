---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: List the declared members
  hosts: cluster
  gather_facts: false
  vars:
    __allready_short_names: true
  tasks:
    - name: Read the request
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: request}

    - name: List them
      allready.cluster.show:
        step: members
        scope: "{{ __allready_scope.value }}"
      run_once: true
