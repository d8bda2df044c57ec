---
- name: Survey the nodes, and choose among them
  ansible.builtin.import_tasks: look.yml

- name: Look once more, for others in place of those that are drained
  ansible.builtin.include_tasks: look.yml
  vars:
    __allready_second_look: true
  when: __allready_scope.value.needs_survey
