---
- name: See that the GPUs are still idle on {{ __allready_waiting }}
  allready.cluster.survey:
    purpose: job
    settings: "{{ __allready_scope.value.settings[__allready_waiting] }}"
  delegate_to: "{{ __allready_waiting }}"
  register: __allready_before_reboot

- name: Reboot {{ __allready_waiting }}
  ansible.builtin.reboot:
    msg: allready is rebooting this machine to load the NVIDIA driver
    reboot_timeout: 1200
  delegate_to: "{{ __allready_waiting }}"
  when: __allready_before_reboot.value.gpus.processes + __allready_before_reboot.value.gpus.holders == []
