---
# A task that is skipped forgets what it had registered, so each stage is included only if it is to run.
- name: Choose again, as long as another launch takes the free nodes first
  ansible.builtin.include_tasks: retry.yml
  loop: [7, 6, 5, 4, 3, 2, 1, 0]
  loop_control:
    loop_var: __allready_tries_left
  when: __allready_sequel.value.again

- name: Run the second job, such as the sweep with one rank a node
  ansible.builtin.include_role: {name: allready.cluster.common, tasks_from: job}
  when: __allready_sequel.value is defined

- name: Run the third job, such as the pairs
  ansible.builtin.include_role: {name: allready.cluster.common, tasks_from: job}
  when: __allready_sequel.value is defined

- name: Never end without a verdict
  ansible.builtin.fail:
    msg: A workload asked for a fourth job.
  when: __allready_sequel.value is defined
