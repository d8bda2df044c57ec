---
- name: Choose again
  ansible.builtin.include_tasks: attempt.yml
  when: __allready_sequel.value.again | default(false)
