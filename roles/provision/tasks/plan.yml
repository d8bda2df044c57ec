---
- name: Plan the changes
  allready.cluster.provision:
    step: plan
    scope: "{{ __allready_scope.value }}"
    surveys: __allready_survey
    outside_limit: __allready_outside_limit
    supplies: "{{ __allready_supplies | default(omit) }}"
  run_once: true
  register: __allready_plan

- name: Plan again, with what the nodes can install or with the members' new keys
  when: __allready_plan.value.inquiries | length + __allready_plan.value.new_keys | length > 0
  ansible.builtin.include_tasks: "{{ 'supply' if __allready_plan.value.inquiries else 'keys' }}.yml"
