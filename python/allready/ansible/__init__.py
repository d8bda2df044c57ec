"""Both sides of Ansible: running a playbook for a command, and the base classes of the steps inside it."""
