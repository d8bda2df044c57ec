---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: Keep new jobs off `drain_node`
  hosts: cluster
  gather_facts: false
  vars:
    __allready_short_names: true
    __allready_needs: [drain_node]
    __allready_draining: true
  tasks:
    - name: Tell the nodes
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: drain}
