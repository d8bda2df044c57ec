---
- name: Read the request
  ansible.builtin.import_tasks: request.yml

- name: Ask the node
  allready.cluster.manage:
    step: ask
    verb: "{{ __allready_verb }}"
    request: "{{ __allready_scope.value.request }}"
    patience: "{{ __allready_scope.value.settings[inventory_hostname].patience }}"
  when: inventory_hostname in __allready_scope.value.selected
  register: __allready_news

- name: Sum up
  allready.cluster.manage:
    step: verdict
    verb: "{{ __allready_verb }}"
    scope: "{{ __allready_scope.value }}"
    news: __allready_news
  run_once: true
