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

    - name: Remove allready's files, rules and names
      allready.cluster.remove:
      become: true
      when: inventory_hostname in __allready_scope.value.selected
