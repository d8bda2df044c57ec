---
- name: Install the CUDA toolkit
  allready.cluster.packages:
    repositories: "{{ __allready_node.repositories }}"
    order: "{{ __allready_node.toolkit }}"
