---
# `always`, because it is the request that turns --tags and --skip-tags into the concerns to plan.
- name: Provision the cluster
  tags: [allready, provision, always]
  become: true
  vars:
    __allready_purpose: provision
    __allready_concerns: "{{ [__allready_concern] if __allready_concern is defined else __allready_all_concerns }}"
    __allready_all_concerns:
      [peer_network, job_limits, nvidia_driver, torch_environment, cuda_toolkit, containers, members, login]
    __allready_node: "{{ __allready_plan.value.nodes[inventory_hostname] }}"
    __allready_todo: "{{ __allready_scope.value.concerns if inventory_hostname in __allready_plan.value.nodes else [] }}"
    __allready_files: "{{ __allready_survey.value.setup.files }}"
  block:
    - name: Read the request
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: request}

    - name: Survey, unless an earlier role of this play has
      ansible.builtin.include_tasks: survey.yml
      when: __allready_scope.value.needs_survey | default(false)

    - name: Plan, unless an earlier role of this play has
      ansible.builtin.include_tasks: plan.yml
      when: __allready_scope.value.needs_plan | default(false)

    - name: Carry out the plan
      ansible.builtin.import_tasks: apply.yml
      when: __allready_scope.value is not none
