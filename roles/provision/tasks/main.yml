---
# `always`, because it is the request that turns --tags and --skip-tags into the concerns to plan.
- name: Provision the cluster
  tags: [allready, provision, always]
  become: true
  vars:
    __allready_purpose: provision
    __allready_concerns: all
  block:
    - name: Read the request
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: request}

    - name: Survey, plan, and change what the plan calls for
      when: __allready_scope.value is not none
      vars:
        __allready_planned: true
      block:
        - name: Survey
          ansible.builtin.import_tasks: survey.yml

        - name: Plan
          ansible.builtin.import_tasks: plan.yml

        - name: Let the nodes find and reach each other
          ansible.builtin.include_role: {name: allready.cluster.peer_network, rolespec_validate: false}
          when: "'peer_network' in __allready_node.todo"
          tags: peer_network

        - name: Give jobs their limits
          ansible.builtin.include_role: {name: allready.cluster.job_limits, rolespec_validate: false}
          when: "'job_limits' in __allready_node.todo"
          tags: job_limits

        - name: Install the driver
          ansible.builtin.include_role: {name: allready.cluster.nvidia_driver, rolespec_validate: false}
          when: "'nvidia_driver' in __allready_node.todo"
          tags: nvidia_driver

        - name: Install torch
          ansible.builtin.include_role: {name: allready.cluster.torch_environment, rolespec_validate: false}
          when: "'torch_environment' in __allready_node.todo"
          tags: torch_environment

        - name: Install the toolkit
          ansible.builtin.include_role: {name: allready.cluster.cuda_toolkit, rolespec_validate: false}
          when: "'cuda_toolkit' in __allready_node.todo"
          tags: cuda_toolkit

        - name: Install the container engine and the image
          ansible.builtin.include_role: {name: allready.cluster.containers, rolespec_validate: false}
          when: "'containers' in __allready_node.todo"
          tags: containers

        - name: Let the members in
          ansible.builtin.include_role: {name: allready.cluster.members, rolespec_validate: false}
          when: "'members' in __allready_node.todo"
          tags: members

        - name: Let the members work from this node
          ansible.builtin.include_role: {name: allready.cluster.login, rolespec_validate: false}
          when: "'login' in __allready_node.todo"
          tags: login

        - name: Conclude
          ansible.builtin.import_tasks: verdict.yml
