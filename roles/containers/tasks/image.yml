---
- name: See what making the image takes
  allready.cluster.install:
    step: lacking_ingredients
    image: "{{ __allready_wanted }}"
  when: inventory_hostname == __allready_wanted.source
  register: __allready_lacking_ingredients

- name: Send that
  ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: deliver}
  vars:
    __allready_what: the image's files
    __allready_lacking: __allready_lacking_ingredients

# Unless the settings give an image or a Dockerfile, from templates/Dockerfile.j2, which the plan has filled in.
- name: Make the image
  allready.cluster.install:
    step: make_image
    image: "{{ __allready_wanted }}"
    planned: "{{ __allready_plan.value.nodes | list }}"
    depots: __allready_delivery
  delegate_to: "{{ __allready_wanted.source }}"
  run_once: true
  register: __allready_image

- name: See whether the node lacks the image
  allready.cluster.install:
    step: lacking_image
    image: "{{ __allready_wanted }}"
    made: "{{ __allready_image.value | default(none) }}"
  when: inventory_hostname in __allready_wanted.receivers
  register: __allready_lacking_image

- name: Send the image
  ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: deliver}
  vars:
    __allready_what: the image
    __allready_lacking: __allready_lacking_image

- name: Load the image
  allready.cluster.install:
    step: receive_image
    image: "{{ __allready_wanted }}"
    made: "{{ __allready_image.value | default(none) }}"
    lacking: "{{ __allready_lacking_image.value }}"
    depots: __allready_delivery
  when: inventory_hostname in __allready_wanted.receivers

- name: Remove the archives that nobody needs now
  allready.cluster.install:
    step: tidy_image
    image: "{{ __allready_wanted }}"
  delegate_to: "{{ __allready_wanted.source }}"
  run_once: true
