---
- name: Plan the changes
  allready.cluster.provision:
    step: plan
    scope: "{{ __allready_scope.value }}"
    surveys: __allready_survey
    outside_limit: __allready_outside_limit
    seen_to: "{{ __allready_plan.value.stages if __allready_replanning is defined else [] }}"
    supplies: __allready_supply
    wiring: "{{ __allready_wiring.value | default(none) }}"
  run_once: true
  register: __allready_plan
