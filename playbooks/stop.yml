---
- name: See that there is a cluster
  ansible.builtin.import_playbook: request.yml

- name: Stop `job` and `more_jobs`, or all with `my_jobs`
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

    - name: Stop the job
      allready.cluster.manage:
        step: stop
        jobs: "{{ __allready_scope.value.jobs }}"
        grace: "{{ __allready_scope.value.request.grace }}"
      when: inventory_hostname in __allready_scope.value.selected
      register: __allready_news

    - name: Stop another user's job
      allready.cluster.manage:
        step: intervene
        grace: "{{ __allready_scope.value.request.grace }}"
        news: "{{ __allready_news.value }}"
      vars:
        ansible_become: true
      when: (__allready_news.value | default({})).values() | selectattr('foreign') | length > 0
      register: __allready_intervened

    - name: Sum up
      allready.cluster.manage:
        step: stopped
        scope: "{{ __allready_scope.value }}"
        news: __allready_news
        intervened: __allready_intervened
      run_once: true
