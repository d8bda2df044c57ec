---
- name: See to the cables
  ansible.builtin.import_role: {name: allready.cluster.peer_network, tasks_from: cables, rolespec_validate: false}

- name: Plan with them
  ansible.builtin.import_tasks: decide.yml
