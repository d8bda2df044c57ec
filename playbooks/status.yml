---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: Show the cluster
  hosts: cluster
  gather_facts: false
  vars:
    __allready_short_names: true
    ansible_become: false
    __allready_purpose: status
  tasks:
    - name: Read the request
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: request}

    - name: Survey
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: survey}

    - name: Show the table
      allready.cluster.show:
        step: status
        scope: "{{ __allready_scope.value }}"
        surveys: __allready_survey
      run_once: true
