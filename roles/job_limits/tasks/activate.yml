---
# A minimal system has no logind for loginctl to ask. The file is all there is to it, and its text shows it to be ours.
- name: Let the administrator's jobs outlive a login
  allready.cluster.files:
    surveyed: {}
    content: "{{ {'/var/lib/systemd/linger/' ~ __allready_survey.value.user: 'made by allready'} }}"
  when: not __allready_survey.value.linger

- name: Reload systemd
  ansible.builtin.systemd_service:
    daemon_reload: true
  when: __allready_node.reload_systemd

- name: Raise the limits of what already runs
  allready.cluster.running_limits:
    memlock: "{{ __allready_node.limits.memlock }}"
    open_files: "{{ __allready_node.limits.open_files }}"
    backlog: "{{ __allready_node.limits.backlog }}"
