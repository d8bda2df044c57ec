---
# Written by `make docs`. Edit report/role_specs.py.
argument_specs:
  main:
    short_description: Run the benchmark, or a script under torchrun
    examples: "- hosts: cluster\n  roles: [allready.cluster.launch]\n  vars: {allready_script: train.py}\n"
    options:
      allready_nodes: {type: raw, description: "use the first N nodes that are not drained"}
      allready_any_nodes: {type: raw, description: "use any N nodes that are free"}
      allready_node_names: {type: raw, description: "use these nodes, in this order"}
      allready_nproc_per_node: {type: raw, description: "processes: one count for all nodes, or one for each"}
      allready_job_env: {type: raw, description: "variables for the job"}
      allready_script: {type: raw, description: "the script to run in place of the benchmark"}
      allready_script_args: {type: raw, description: "its arguments, as a list"}
      allready_project: {type: raw, description: "the directory to send with the script"}
      allready_script_is_module: {type: bool, default: false, description: "`script` names a module, as with `python -m`"}
      allready_no_python: {type: bool, default: false, description: "`script` is any program; a `.sh` file needs no such flag"}
      allready_job_name: {type: raw, description: "a name that stands for the job's id"}
      allready_job_data: {type: raw, description: "models and data sets to send once, and cache"}
      allready_job_packages: {type: raw, description: "packages for this job, over the cluster's torch"}
      allready_job_requirements: {type: raw, description: "requirements files for this job"}
      allready_resume_job: {type: raw, description: "start with all that this earlier job wrote"}
      allready_prefer: {type: raw, description: "resume, merged fetch: whose copies count; nodes, or `project`"}
      allready_without: {type: raw, description: "resume, fetch: go on without these nodes' files"}
      allready_shared: {type: bool, default: false, description: "send nothing: the project is on storage that all nodes mount"}
      allready_detach: {type: bool, default: false, description: "return once the job has started"}
      allready_max_restarts: {type: raw, default: 0, description: "restart all ranks after a failure, up to this often"}
      allready_rejoin_timeout: {type: raw, default: 600, description: "seconds that a restart waits for a lost node"}
      allready_grace: {type: raw, description: "launch, stop: seconds from a rank's SIGTERM to its SIGKILL (default: 30)"}
      allready_stall_timeout: {type: raw, description: "end the job once it has been stuck for this many seconds (default: never)"}
      allready_no_watch: {type: bool, default: false, description: "do not watch the job for stuck and slow ranks"}
      allready_wait_for_gpus: {type: bool, default: false, description: "wait until the GPUs are free"}
      allready_share_gpus: {type: bool, default: false, description: "run even on GPUs that someone else is using"}
      allready_no_check: {type: bool, default: false, description: "skip the probes before a job"}
      allready_collective: {type: raw, default: "all-reduce", description: "benchmark: what to measure"}
      allready_min_bytes: {type: raw, description: "benchmark: the smallest message"}
      allready_max_bytes: {type: raw, description: "benchmark: the largest message"}
      allready_factor: {type: raw, description: "benchmark: from one size to the next"}
      allready_iterations: {type: raw, description: "benchmark: timed calls for each size"}
      allready_warmup: {type: raw, description: "benchmark: further untimed calls for each size"}
      allready_dtype: {type: raw, default: "float32", description: "benchmark: the element type"}
      allready_seconds: {type: raw, description: "benchmark: the time to aim for"}
      allready_pairs: {type: bool, default: false, description: "benchmark: measure every pair, even without a shortfall"}
      allready_accept: {type: bool, default: false, description: "benchmark: make this run the baseline"}
      allready_burn_in: {type: bool, default: false, description: "load each device in place of the benchmark, and accept or reject it"}
      allready_burn_minutes: {type: raw, default: 5, description: "burn-in: for how long"}
      allready_metrics_file: {type: raw, description: "check, benchmark: also write Prometheus' text format"}
      allready_env: {type: raw, description: "an existing venv or conda environment on the nodes, used as it is (default: one that allready builds)"}
      allready_runtime: {type: raw, default: "native", description: "`native`, `docker` or `podman`"}
      allready_image: {type: raw, description: "a ready image with torch, such as NGC's (default: none)"}
      allready_network: {type: raw, description: "the subnet for cluster traffic (default: from the survey)"}
      allready_interface: {type: raw, description: "a node's NIC for cluster traffic (default: from the survey)"}
      allready_rdma: {type: raw, default: "auto", description: "`auto` uses InfiniBand, or RoCE from 25 Gbit/s; `any` slower RoCE too; `off` only sockets"}
      allready_ignore_ports: {type: raw, description: "RDMA ports that are no rails, such as `mlx5_2` for storage (default: none)"}
      allready_device: {type: raw, default: "auto", description: "`cpu` treats a node as if it had no GPU"}
      allready_ignore_gpus: {type: raw, description: "cards to leave out, such as one for the display, by PCI device id (`1b06`) or bus address (`01:00.0`) (default: none)"}
      allready_timeout: {type: raw, default: 60, description: "seconds that a benchmark waits for a silent rank"}
      allready_keep_days: {type: raw, description: "delete a job's directory so many days after its last sign of life, fetched or not (default: after 30 days, and only if it is fetched)"}
      allready_cache_gb: {type: raw, default: 100, description: "gigabytes of sent data and packages that a node keeps for each user, beyond which unused ones go"}
      allready_torch_index: {type: raw, default: "https://download.pytorch.org/whl", description: "where the controller finds builds that pip's own sources lack"}
      allready_patience: {type: raw, description: "seconds that a script's job waits for a silent node (default: as long as torch waits; 120 with `max_restarts`)"}
      allready_link_speed: {type: raw, description: "Mbit/s that the fabric should give (default: what the NICs report)"}
      allready_min_percent: {type: raw, description: "the share of the line rate below which a benchmark falls short (default: by fabric)"}
