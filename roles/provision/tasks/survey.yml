---
- name: Survey
  ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: survey}

- name: Read the nodes outside the limit, which are peers all the same
  allready.cluster.survey:
    purpose: "{{ __allready_purpose }}"
    settings: "{{ __allready_scope.value.settings[item] }}"
  delegate_to: "{{ item }}"
  loop: "{{ __allready_scope.value.outside_limit[inventory_hostname] | default([]) }}"
  register: __allready_outside_limit
