---
# A play for `cluster` that matches no host ends well, and says nothing. With localhost, this one runs, and says why.
- name: See that there is a cluster
  hosts: all:localhost
  gather_facts: false
  tasks:
    - name: Look for the group `cluster`
      allready.cluster.request:
        short_names: true
      when: groups.cluster | default([]) | intersect(ansible_play_hosts_all) == []
      run_once: true
