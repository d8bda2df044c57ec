---
# Each stage plans again, and so learns whether a later one is needed.
- name: Find the cables
  ansible.builtin.include_tasks: cables.yml
  when: __allready_plan.value.first == 'cables'

- name: Ask the package managers
  ansible.builtin.include_tasks: supply.yml
  when: __allready_plan.value.first == 'supply'

- name: Make the members' keys
  ansible.builtin.include_tasks: keys.yml
  when: __allready_plan.value.first == 'keys'
