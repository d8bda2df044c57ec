---
- name: Write the limits
  allready.cluster.files:
    surveyed: "{{ __allready_files }}"
    content:
      /etc/security/limits.d/90-allready.conf: "{{ lookup('template', 'limits.conf.j2') }}"
      /etc/systemd/system/user@.service.d/90-allready.conf: "{{ lookup('template', 'user-manager.conf.j2') }}"
      /etc/systemd/logind.conf.d/90-allready.conf: "{{ lookup('template', 'logind.conf.j2') }}"
      /etc/sysctl.d/60-allready.conf: "{{ lookup('template', 'sysctl.conf.j2') if __allready_node.limits.backlog else '' }}"
  register: __allready_limits

- name: Make a place on the local disk, for what does not work in a shared home
  ansible.builtin.file:
    path: /var/lib/allready
    state: directory
    mode: "1777"
  when: not __allready_survey.value.setup.has_local_root

- name: Bring them into effect
  ansible.builtin.include_tasks: activate.yml
  when: __allready_limits is changed or __allready_node.limits.backlog_is_low or not __allready_survey.value.linger
