---
# A node that does not answer stays in the play, so that the verdict can name it.
- name: Survey the node
  allready.cluster.survey:
    purpose: "{{ __allready_purpose }}"
    settings: "{{ __allready_scope.value.settings[inventory_hostname] }}"
  when: inventory_hostname in __allready_scope.value.selected
  register: __allready_survey
