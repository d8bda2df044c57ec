---
- name: Install torch
  tags: [allready, provision, always]
  become: true
  vars:
    __allready_purpose: provision
    __allready_concerns: [torch_environment]
  block:
    - name: Survey and plan, unless the role provision has
      ansible.builtin.include_role: {name: allready.cluster.provision, tasks_from: one_part, rolespec_validate: false}
      when: __allready_planned is not defined

    - name: Change what the plan calls for
      when: __allready_scope.value is not none and 'torch_environment' in __allready_plan.value.busy
      block:
        - name: Install a Python, compilers and headers
          allready.cluster.packages:
            repositories: "{{ __allready_node.repositories }}"
            order: "{{ __allready_node.packages }}"
          when: __allready_node.packages is not none

        - name: See which wheels the node lacks
          allready.cluster.install:
            step: lacking_wheels
            wanted: "{{ __allready_node.environment }}"
          when: __allready_node.environment is not none
          register: __allready_lacking_wheels

        - name: Send the wheels
          ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: deliver}
          vars:
            __allready_what: wheels
            __allready_lacking: __allready_lacking_wheels

        # Beside the current one in /opt/allready/envs, from pinned wheels. /opt/allready/env then points to it.
        - name: Build the torch environment
          allready.cluster.install:
            step: environment
            wanted: "{{ __allready_node.environment }}"
            depots: __allready_delivery
          when: __allready_node.environment is not none

    - name: Give the verdict, unless the role provision will
      ansible.builtin.include_role: {name: allready.cluster.provision, tasks_from: verdict, rolespec_validate: false}
      when: __allready_planned is not defined and __allready_scope.value is not none
