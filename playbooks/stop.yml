---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: Stop `job`
  hosts: cluster
  gather_facts: false
  vars:
    __allready_short_names: true
    ansible_become: false
    __allready_verb: stop
    __allready_needs: [job]
  tasks:
    - name: Ask the job's nodes
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: manage}
