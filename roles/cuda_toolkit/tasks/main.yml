---
- name: Install the toolkit
  tags: [allready, provision, always]
  become: true
  vars:
    __allready_purpose: provision
    __allready_concerns: [cuda_toolkit]
  block:
    - name: Survey and plan, unless the role provision has
      ansible.builtin.include_role: {name: allready.cluster.provision, tasks_from: one_part, rolespec_validate: false}
      when: __allready_planned is not defined

    - name: Change what the plan calls for
      when: __allready_scope.value is not none and 'cuda_toolkit' in __allready_node.todo
      block:
        - name: Install the CUDA toolkit
          allready.cluster.packages:
            repositories: "{{ __allready_node.repositories }}"
            order: "{{ __allready_node.toolkit }}"

    - name: Give the verdict, unless the role provision will
      ansible.builtin.include_role: {name: allready.cluster.provision, tasks_from: verdict, rolespec_validate: false}
      when: __allready_planned is not defined and __allready_scope.value is not none
