---
# Root cannot read a home on NFS, where Ansible would otherwise put modules and wheels.
ansible_remote_tmp: /var/tmp
