---
- name: Try the drivers, and reboot where allowed
  ansible.builtin.include_role: {name: allready.cluster.nvidia_driver, tasks_from: reboot}
  when: "'nvidia_driver' in __allready_scope.value.concerns and __allready_plan.value.gpus and not ansible_check_mode"

- name: Give the verdict
  allready.cluster.provision:
    step: verdict
    scope: "{{ __allready_scope.value }}"
    surveys: __allready_survey
    plan: "{{ __allready_plan.value }}"
    unwritten_keys: __allready_unwritten_keys
    image_lacks: "{{ __allready_image.value.lacks | default([]) }}"
  run_once: true
