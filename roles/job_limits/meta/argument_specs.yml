---
# Written by `make docs`. Edit report/role_specs.py.
argument_specs:
  main:
    short_description: Give jobs the limits that they need, and let them outlive a login
    examples: "- hosts: cluster\n  roles: [allready.cluster.job_limits]\n  vars: {allready_node_names: [gpu1]}\n"
    options:
      allready_node_names: {type: raw, description: "use these nodes, in this order"}
