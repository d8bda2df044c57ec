---
- name: Read the request
  ansible.builtin.import_tasks: request.yml

- name: Find the job
  ansible.builtin.include_tasks: identify.yml
  when: __allready_scope.value.needs_id

- name: Compare the nodes' files
  ansible.builtin.include_tasks: outputs.yml
  vars:
    __allready_which: job
  when: __allready_verb == 'fetch' and __allready_scope.value.request.merge_nodes

- name: Ask the node
  allready.cluster.manage:
    step: ask
    verb: "{{ __allready_verb }}"
    request: "{{ __allready_scope.value.request }}"
    patience: "{{ __allready_scope.value.settings[inventory_hostname].patience }}"
    selected: "{{ __allready_scope.value.selected }}"
    written: __allready_outputs
  when: inventory_hostname in __allready_scope.value.selected
  register: __allready_news

- name: Tell the node what has been fetched
  allready.cluster.manage:
    step: acknowledge
    request: "{{ __allready_scope.value.request }}"
    written: __allready_outputs
  when: __allready_verb == 'fetch' and __allready_news.value.nodes | default(none) is not none

- name: Stop another user's job
  allready.cluster.manage:
    step: intervene
    request: "{{ __allready_scope.value.request }}"
    news: "{{ __allready_news.value }}"
  vars:
    ansible_become: true
  when: __allready_news.value.foreign | default(none) is not none
  register: __allready_intervened

- name: Sum up
  allready.cluster.manage:
    step: verdict
    verb: "{{ __allready_verb }}"
    scope: "{{ __allready_scope.value }}"
    news: __allready_news
    intervened: __allready_intervened
    written: __allready_outputs
  run_once: true
