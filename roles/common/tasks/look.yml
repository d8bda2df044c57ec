---
- name: Survey the node
  allready.cluster.survey:
    purpose: "{{ __allready_purpose }}"
    settings: "{{ __allready_scope.value.settings[inventory_hostname] }}"
    witness: "{{ inventory_hostname == __allready_scope.value.witness }}"
  when: inventory_hostname in __allready_scope.value.selected + [__allready_scope.value.witness]
  register: __allready_survey

- name: Leave out the nodes that are drained
  allready.cluster.select:
    scope: "{{ __allready_scope.value }}"
    surveys: __allready_survey
    last_look: "{{ __allready_second_look | default(false) }}"
  run_once: true
  register: __allready_scope
