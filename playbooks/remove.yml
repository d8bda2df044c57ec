---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: Take allready off the nodes in node_names
  hosts: cluster
  gather_facts: false
  vars:
    __allready_short_names: true
    __allready_needs: [node_names]
  tasks:
    - name: Read the request
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: request}

    - name: Survey
      ansible.builtin.import_role: {name: allready.cluster.provision, tasks_from: survey, rolespec_validate: false}
      vars:
        ansible_become: false
        __allready_purpose: job

    - name: Leave out a machine that stays under another name
      allready.cluster.provision:
        step: leaving
        scope: "{{ __allready_scope.value }}"
        surveys: __allready_survey
        outside_limit: __allready_outside_limit
      run_once: true
      register: __allready_leaving

    - name: Refuse to end jobs unasked
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: consent}
      vars:
        __allready_affected: "{{ __allready_leaving.value }}"

    - name: Remove allready's files, rules and names
      allready.cluster.remove:
      become: true
      when: inventory_hostname in __allready_leaving.value

    - name: Sum up
      allready.cluster.provision:
        step: left
        scope: "{{ __allready_scope.value }}"
        surveys: __allready_survey
        leaving: "{{ __allready_leaving.value }}"
      run_once: true
