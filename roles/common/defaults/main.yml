---
# Root cannot read a home on NFS, where Ansible would otherwise put modules and wheels.
ansible_remote_tmp: /var/tmp

# Ansible's own name for a shared connection holds only the address, port and user. Behind two jump hosts, the same
# three can be two machines.
ansible_control_path: "%(directory)s/{{ (__allready_route | string | hash('sha1'))[:10] }}"
__allready_route:
  - "{{ ansible_host | default(inventory_hostname) }}"
  - "{{ ansible_port | default('') }} {{ ansible_user | default('') }} {{ inventory_dir | default('') }}"
  - "{{ ansible_ssh_common_args | default('') }} {{ ansible_ssh_extra_args | default('') }}"
  - "{{ ansible_ssh_args | default('') }} {{ ansible_ssh_private_key_file | default('') }}"
