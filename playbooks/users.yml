---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: Bring the members' accounts in line with the inventory
  hosts: cluster
  gather_facts: false
  vars:
    __allready_short_names: true
  tasks:
    - name: Members
      ansible.builtin.import_role: {name: allready.cluster.members, rolespec_validate: false}
