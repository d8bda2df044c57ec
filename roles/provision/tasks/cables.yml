---
- name: See to the cables
  ansible.builtin.import_role: {name: allready.cluster.peer_network, tasks_from: cables, rolespec_validate: false}

- name: Plan with them
  ansible.builtin.include_tasks: plan.yml
  vars:
    __allready_wired: true
