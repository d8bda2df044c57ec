---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: Let jobs onto `drain_node` again
  hosts: cluster
  gather_facts: false
  vars:
    __allready_short_names: true
    __allready_needs: [drain_node]
    __allready_draining: false
  tasks:
    - name: Check it first
      ansible.builtin.import_role: {name: allready.cluster.check, rolespec_validate: false}
      when: not no_check | default(false, true) | bool

    - name: Tell the nodes
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: drain}
