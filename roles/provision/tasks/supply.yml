---
- name: Ask what the node can install
  allready.cluster.survey:
    step: supply
    repositories: "{{ __allready_plan.value.inquiries[inventory_hostname] }}"
  when: inventory_hostname in __allready_plan.value.inquiries
  register: __allready_supply

- name: Plan with the answers
  ansible.builtin.include_tasks: plan.yml
  vars:
    __allready_supplies: __allready_supply
