---
- name: Read the request
  ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: request}

- name: Survey
  ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: select}

- name: Refuse a job that would hang
  ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: probe}
  when: not __allready_scope.value.request.no_check

- name: Prepare for resuming, and for packages
  ansible.builtin.include_tasks: extras.yml
  when: __allready_scope.value.has_extras

- name: Run
  ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: job}
