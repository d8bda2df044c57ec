---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: Copy the files of `job` to `output`
  hosts: cluster
  gather_facts: false
  vars:
    __allready_short_names: true
    __allready_needs: [job]
    ansible_become: false
  tasks:
    - name: Read the request
      ansible.builtin.import_role: {name: allready.cluster.common, tasks_from: request}

    - name: Find the job
      ansible.builtin.include_role: {name: allready.cluster.common, tasks_from: identify}
      when: __allready_scope.value.needs_id

    - name: List the files, with their hashes
      allready.cluster.fetch:
        step: written
        job: "{{ __allready_scope.value.request.job }}"
      when: inventory_hostname in __allready_scope.value.selected
      register: __allready_outputs

    - name: Copy the files
      allready.cluster.fetch:
        step: copy
        request: "{{ __allready_scope.value.request }}"
        selected: "{{ __allready_scope.value.selected }}"
        written: __allready_outputs
      when: inventory_hostname in __allready_scope.value.selected
      register: __allready_news

    - name: Tell the node what has been fetched
      allready.cluster.fetch:
        step: acknowledge
        request: "{{ __allready_scope.value.request }}"
        written: __allready_outputs
      when: __allready_news.value.nodes | default(none) is not none

    - name: Sum up
      allready.cluster.fetch:
        step: verdict
        scope: "{{ __allready_scope.value }}"
        news: __allready_news
        written: __allready_outputs
      run_once: true
