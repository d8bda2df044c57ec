---
- name: Survey and plan, then carry out apply.yml
  ansible.builtin.import_role: {name: allready.cluster.provision, rolespec_validate: false}
  vars:
    __allready_concern: login
