---
- name: Install a Python, compilers and headers
  allready.cluster.packages:
    repositories: "{{ __allready_node.repositories }}"
    order: "{{ __allready_node.packages }}"
  when: __allready_node.packages is not none

# Beside the current one in /opt/allready/envs, from pinned wheels. /opt/allready/env then points to it.
- name: Build the torch environment
  allready.cluster.install:
    step: environment
    wanted: "{{ __allready_node.environment }}"
  when: __allready_node.environment is not none
