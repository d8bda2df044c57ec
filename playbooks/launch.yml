---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: Run a job
  hosts: cluster
  gather_facts: false
  vars:
    __allready_short_names: true
  tasks:
    - name: Launch
      ansible.builtin.import_role: {name: allready.cluster.launch, rolespec_validate: false}
