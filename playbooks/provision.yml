---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: Provision the cluster
  hosts: cluster
  gather_facts: false
  vars:
    __allready_short_names: true
  tasks:
    - name: Provision
      ansible.builtin.import_role: {name: allready.cluster.provision, rolespec_validate: false}
