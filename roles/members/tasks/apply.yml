---
- name: Set up the members' accounts
  allready.cluster.accounts:
    accounts: "{{ __allready_node.accounts }}"
  register: __allready_unwritten_keys
