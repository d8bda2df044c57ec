---
- name: Install the container engine and the image
  tags: [allready, provision, always]
  become: true
  vars:
    __allready_purpose: provision
    __allready_concerns: [containers]
  block:
    - name: Survey and plan, unless the role provision has
      ansible.builtin.include_role: {name: allready.cluster.provision, tasks_from: one_part, rolespec_validate: false}
      when: __allready_planned is not defined

    - name: Change what the plan calls for
      when: __allready_scope.value is not none and 'containers' in __allready_plan.value.busy
      block:
        - name: Set up the engine
          when: __allready_node.engine is not none
          block:
            - name: Install the engine and NVIDIA's container toolkit
              allready.cluster.packages:
                repositories: "{{ __allready_node.repositories }}"
                order: "{{ __allready_node.engine.order }}"
              when: __allready_node.engine.order is not none

            - name: Add NVIDIA's runtime to daemon.json
              allready.cluster.docker_gpus:
              when: __allready_node.engine.offer_gpus

            - name: Start Docker
              ansible.builtin.systemd_service:
                name: docker
                enabled: true
                state: "{{ 'restarted' if __allready_node.engine.restart else 'started' }}"
              when: (__allready_node.engine.start or __allready_node.engine.restart) and not ansible_check_mode

            # Not the user module, which fails for an account from a directory service.
            - name: Let the administrator use Docker
              ansible.builtin.command:
                argv: [gpasswd, --add, "{{ __allready_node.engine.member }}", docker]
              when: __allready_node.engine.member is not none
              changed_when: true

            - name: Describe the GPUs for CDI
              ansible.builtin.command:
                argv: [nvidia-ctk, cdi, generate, "--output={{ __allready_node.engine.describe_gpus }}"]
              when: __allready_node.engine.describe_gpus is not none
              changed_when: true

        - name: Give every node the image
          ansible.builtin.include_tasks: image.yml
          vars:
            __allready_wanted: "{{ __allready_plan.value.image }}"
          when: __allready_plan.value.image is not none

    - name: Give the verdict, unless the role provision will
      ansible.builtin.include_role: {name: allready.cluster.provision, tasks_from: verdict, rolespec_validate: false}
      when: __allready_planned is not defined and __allready_scope.value is not none
