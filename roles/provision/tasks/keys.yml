---
- name: Give each member a key for reaching the other nodes
  allready.cluster.install:
    step: member_keys
    uids: "{{ __allready_plan.value.new_keys[inventory_hostname] }}"
  when: inventory_hostname in __allready_plan.value.new_keys

- name: Read the public keys
  ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: survey}

- name: Plan with them
  ansible.builtin.import_tasks: decide.yml
