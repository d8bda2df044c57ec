---
- name: Run the benchmark, or a script
  tags: [allready, launch]
  when: not ansible_check_mode
  vars:
    ansible_become: false # a job is the login user's, even where the play or the inventory says become
    __allready_purpose: job
    __allready_launching: true
    __allready_metrics_of: bench
  block:
    - name: Read the request
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: request}

    - name: Survey
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: select}

    - name: Refuse a job that would hang
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: probe}
      when: not __allready_scope.value.request.no_check

    - name: Prepare for resuming, and for packages
      ansible.builtin.include_tasks: extras.yml
      when: __allready_scope.value.has_extras

    - name: Run
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: job}
