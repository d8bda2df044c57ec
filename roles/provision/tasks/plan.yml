---
- name: Plan
  ansible.builtin.import_tasks: decide.yml

- name: See to what the plan depends on
  ansible.builtin.include_tasks: groundwork.yml
  vars:
    __allready_replanning: true
  when: __allready_plan.value.first is not none

# Before any other change, so that an interrupted run has still recorded its choices.
- name: Record the cluster
  allready.cluster.files:
    surveyed: "{{ __allready_files }}"
    content: "{{ __allready_plan.value.records }}"
  when: inventory_hostname in __allready_plan.value.nodes
