---
# Written by `make docs`. Edit report/role_specs.py.
argument_specs:
  main:
    short_description: Create, update or lock members' accounts
    examples: "- hosts: cluster\n  roles: [allready.cluster.members]\n  vars: {allready_users: {kim: {keys: [ssh-ed25519 AAAA...]}}}\n"
    options:
      allready_users: {type: raw, description: "members by name, each with `keys` and optionally `uid`, `sudo`, `docker`, `removed` (default: none)"}
