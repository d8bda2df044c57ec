---
- name: Install the driver
  ansible.builtin.include_role: {name: allready.cluster.nvidia_driver, tasks_from: apply}
  when: "'nvidia_driver' in __allready_todo and __allready_node.driver is not none"
  tags: nvidia_driver

- name: Install torch
  ansible.builtin.include_role: {name: allready.cluster.torch_environment, tasks_from: apply}
  when: "'torch_environment' in __allready_todo and (__allready_node.environment or __allready_node.packages) is not none"
  tags: torch_environment

- name: Install the toolkit
  ansible.builtin.include_role: {name: allready.cluster.cuda_toolkit, tasks_from: apply}
  when: "'cuda_toolkit' in __allready_todo and __allready_node.toolkit is not none"
  tags: cuda_toolkit

- name: Install the container engine and the image
  ansible.builtin.include_role: {name: allready.cluster.containers, tasks_from: apply}
  when: "'containers' in __allready_todo and (__allready_node.engine or __allready_plan.value.image) is not none"
  tags: containers

- name: Let the members in
  ansible.builtin.include_role: {name: allready.cluster.members, tasks_from: apply}
  when: "'members' in __allready_todo and __allready_node.accounts | length > 0"
  tags: members

- name: Let the members work from this node
  ansible.builtin.include_role: {name: allready.cluster.login, tasks_from: apply}
  when: __allready_todo | intersect(['login', 'members']) | length > 0 and __allready_node.login is not none
  tags: [login, members]

- name: Try the drivers, and reboot where allowed
  ansible.builtin.include_role: {name: allready.cluster.nvidia_driver, tasks_from: reboot}
  when: "'nvidia_driver' in __allready_scope.value.concerns and __allready_plan.value.gpus and not ansible_check_mode"
