---
# Short names for this node's part of the plan and of the survey.
__allready_node: "{{ __allready_plan.value.nodes[inventory_hostname] | default(__allready_plan.value.idle) }}"
__allready_files: "{{ __allready_survey.value.setup.files }}"
