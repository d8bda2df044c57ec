---
- name: Plan the changes
  allready.cluster.provision:
    step: plan
    scope: "{{ __allready_scope.value }}"
    surveys: __allready_survey
    outside_limit: __allready_outside_limit
    supplies: "{{ __allready_supplies | default(omit) }}"
    wiring: "{{ __allready_wiring.value if __allready_wired is defined else omit }}"
  run_once: true
  register: __allready_plan

- name: See to what the plan depends on, and plan again
  when: __allready_plan.value.first is not none
  ansible.builtin.include_tasks: "{{ __allready_plan.value.first }}.yml"
