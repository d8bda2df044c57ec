---
# Root cannot read a home on NFS, where Ansible would otherwise put modules and wheels.
ansible_remote_tmp: /var/tmp

# Ansible's own name for a shared connection holds only the address, port and user. Behind two jump hosts, the same
# three can be two machines. One template, since each is compiled again for every node and task.
ansible_control_path: >-
  %(directory)s/{{ ([ansible_host | d(inventory_hostname), ansible_port | d, ansible_user | d, inventory_dir | d,
  ansible_ssh_common_args | d, ansible_ssh_extra_args | d, ansible_ssh_args | d, ansible_ssh_private_key_file | d]
  | join(' ') | hash)[:10] }}

# Ansible would take the newest Python on the path, which may be a link to one that a member can write.
ansible_interpreter_python_fallback: [/usr/bin/python3, python3]
