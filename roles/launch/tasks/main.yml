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
    - name: Choose the nodes, try them, and run the job
      ansible.builtin.import_tasks: attempt.yml

    - name: Go on, where that job gave no verdict
      ansible.builtin.include_tasks: sequels.yml
      when: __allready_sequel.value is defined
