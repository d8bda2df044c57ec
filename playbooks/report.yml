---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: Report on the latest benchmark
  hosts: cluster
  gather_facts: false
  vars:
    __allready_short_names: true
    __allready_needs: [output]
  tasks:
    - name: Read the request
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: request}

    - name: Write the page
      allready.cluster.show:
        step: report
        scope: "{{ __allready_scope.value }}"
      run_once: true
