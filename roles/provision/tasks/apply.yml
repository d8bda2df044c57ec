---
- name: Let the nodes find and reach each other
  ansible.builtin.include_role: {name: allready.cluster.peer_network, tasks_from: apply}
  when: "'peer_network' in __allready_todo and __allready_node.network is not none"
  tags: peer_network

- name: Give jobs their limits
  ansible.builtin.include_role: {name: allready.cluster.job_limits, tasks_from: apply}
  when: "'job_limits' in __allready_todo and __allready_node.limits is not none"
  tags: job_limits

# Before the slow steps, so that an interrupted run has still recorded its choices.
- name: Record the cluster
  allready.cluster.files:
    surveyed: "{{ __allready_files }}"
    content: "{{ __allready_plan.value.published | combine({'/etc/allready/cluster.json': __allready_plan.value.state or ''}) }}"
  when: __allready_todo | length > 0

# Behind one condition, since even a task that is skipped costs time on each node.
- name: See to drivers, torch, containers and members
  ansible.builtin.include_tasks: software.yml
  when: __allready_plan.value.more_to_do
  tags: [nvidia_driver, torch_environment, cuda_toolkit, containers, members, login]

- name: Give the verdict
  allready.cluster.provision:
    step: verdict
    scope: "{{ __allready_scope.value }}"
    surveys: __allready_survey
    plan: "{{ __allready_plan.value }}"
    unwritten_keys: __allready_unwritten_keys
    image_lacks: "{{ __allready_image.value.lacks | default([]) }}"
  run_once: true
