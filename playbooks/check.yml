---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: Check the cluster
  hosts: cluster
  gather_facts: false
  vars:
    __allready_short_names: true
  tasks:
    - name: Check
      ansible.builtin.import_role: {name: allready.cluster.check, rolespec_validate: false}
