---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: Bring the members' accounts in line with the inventory
  hosts: cluster
  gather_facts: false
  vars:
    __allready_short_names: true
  tasks:
    - name: Refuse to end a leaving member's jobs unasked
      when: leaving_user | default(none) is not none
      block:
        - name: Read the request
          ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: request}

        - name: Look for their jobs
          ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: consent}
          vars:
            __allready_affected: "{{ __allready_scope.value.selected }}"

    - name: Members
      ansible.builtin.import_role: {name: allready.cluster.members, rolespec_validate: false}
