---
- name: Find the job to resume
  ansible.builtin.include_role: {name: allready.cluster.common, tasks_from: identify}
  when: __allready_scope.value.needs_id

# On every node of the play: the job's own need not be among those that are selected now.
- name: See what the job to resume wrote
  allready.cluster.fetch:
    step: written
    job: "{{ __allready_scope.value.request.resume_job }}"
  when: __allready_scope.value.request.resume_job is not none
  register: __allready_outputs

- name: Look in a shared home for the files of nodes that are down
  allready.cluster.fetch:
    step: left_behind
    job: "{{ __allready_scope.value.request.resume_job }}"
    written: __allready_outputs
  when: __allready_scope.value.request.resume_job is not none
  register: __allready_left_behind

# One that must be compiled is built in a temporary directory of the user's, on one node of each kind.
- name: Get the job's packages ready
  allready.cluster.overlay:
    scope: "{{ __allready_scope.value }}"
    surveys: __allready_survey
  when: inventory_hostname in __allready_scope.value.selected
  register: __allready_packages
