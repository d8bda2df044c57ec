---
- name: Ask what the node can install
  allready.cluster.survey:
    step: supply
    repositories: "{{ __allready_plan.value.inquiries[inventory_hostname] }}"
  when: inventory_hostname in __allready_plan.value.inquiries
  register: __allready_supply

- name: Plan with the answers
  ansible.builtin.import_tasks: decide.yml
