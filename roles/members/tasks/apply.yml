---
- name: Set up the members' accounts
  allready.cluster.accounts:
    accounts: "{{ __allready_node.accounts }}"
