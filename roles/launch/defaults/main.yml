---
# Written by `make docs`, from python/allready/config. null stands for not set.

# use the first N nodes that are not drained
allready_nodes: null

# use any N nodes that are free
allready_any_nodes: null

# use these nodes, in this order
allready_node_names: null

# processes on every node, or on each (default: one a GPU)
allready_nproc_per_node: null

# a variable for the job; a name alone passes on this shell's
allready_job_env: null

# a file of such variables
allready_env_files: null

# the script to run in place of the benchmark
allready_script: null

# its arguments, as a list
allready_script_args: null

# a TOML file with options, script and args
allready_options_file: null

# one run for each combination, with `{NAME}` in the arguments replaced
allready_sweep: null

# start once this job has succeeded
allready_after_job: null

# the script names a module, as with `python -m`
allready_script_is_module: false

# the script is any program; a `.sh` file needs no such flag
allready_no_python: false

# run the command once on each node, where it starts its own ranks
allready_per_node: false

# the nodes are meant to work apart, each in its own world
allready_independent: false

# the job is over when the first node's part ends
allready_end_with_first: false

# a name that stands for the job's id
allready_job_name: null

# run in this image: a `.sif` file here or on the nodes, or a registry's name
allready_job_image: null

# a model or a data set, sent once and cached
allready_job_data: null

# a package for this job
allready_job_packages: null

# a requirements file for this job
allready_job_requirements: null

# install the project and what it declares
allready_with_project: false

# if packages want another torch: pass over that, or give the job its own
allready_job_torch: null

# choose the packages' versions anew, and pull the image again
allready_refresh: false

# a model of Hugging Face, or datasets/NAME, to load by name
allready_hf_repositories: null

# start with all that this earlier job wrote
allready_resume_job: null

# whose copy counts where files differ; `project` for your own
allready_prefer: null

# go on without the files of this node, which is down
allready_without: null

# what to send (default: the script's repository)
allready_project: null

# send nothing: the project is on storage that all nodes mount
allready_shared: false

# return once the job has started
allready_detach: false

# wait until the GPUs are free
allready_wait_for_gpus: false

# run even on GPUs that someone else is using
allready_share_gpus: false

# restart after a failure or a reboot, up to N times
allready_max_restarts: 0

# how long a restart waits for a lost node
allready_rejoin_timeout: 600

# how long ranks may take to end after SIGTERM (default: 30)
allready_grace: null

# end the job once it has been stuck for this long
allready_stall_timeout: null

# stop the job after so long, such as 90m or 2-12:00:00
allready_time_limit: null

# Slurm's partition
allready_partition: null

# the account that Slurm charges
allready_account: null

# an option for sbatch, such as `--mem=64G`
allready_sbatch_options: null

# a module of the site's to load
allready_job_modules: null

# under Slurm, go on after the time limit or preemption
allready_requeue: false

# tell me when the job ends, or is stuck
allready_notify_me: false

# do not watch the job for stuck and slow ranks
allready_no_watch: false

# go on without trying the nodes first
allready_no_check: false

# the job whose code, packages and data to run again
allready_rerun_job: null

# what to measure: all-reduce, all-gather, reduce-scatter, all-to-all, broadcast
allready_collective: "all-reduce"

# the smallest message (default: 1K)
allready_min_bytes: null

# the largest message (default: until the bandwidth levels off)
allready_max_bytes: null

# from one size to the next (default: 4)
allready_factor: null

# timed calls for each size (default: 20, as time allows)
allready_iterations: null

# untimed calls after the verified one
allready_warmup: null

# float32, float16 or bfloat16
allready_dtype: "float32"

# the time to aim for (default: 20)
allready_seconds: null

# measure every pair, even without a shortfall
allready_pairs: false

# make this run the baseline
allready_accept: false

# also write the result in Prometheus' text format
allready_metrics_file: null

# load each device in place of the benchmark
allready_burn_in: false

# for how long
allready_burn_minutes: 5

# in place of a script, hold one node for an editor
allready_hold_node: false

# an existing venv or conda environment on the nodes, used as it is (default: one that allready builds)
allready_env: null

# `native`; `docker` or `podman` for all jobs; or `apptainer`, for those that name an image
allready_runtime: "native"

# a ready image with torch, such as NGC's (default: none)
allready_image: null

# the subnet for cluster traffic (default: from the survey)
allready_network: null

# a node's NIC for cluster traffic (default: from the survey)
allready_interface: null

# `auto` uses InfiniBand, or RoCE from 25 Gbit/s; `any` slower RoCE too; `off` only sockets
allready_rdma: "auto"

# RDMA ports that are no rails, such as `mlx5_2` for storage (default: none)
allready_ignore_ports: null

# `cpu` treats a node as if it had no GPU
allready_device: "auto"

# cards to leave out, such as one for the display, by PCI device id (`1b06`) or bus address (`01:00.0`) (default: none)
allready_ignore_gpus: null

# seconds that a benchmark waits for a silent rank
allready_timeout: 60

# delete a job's directory so many days after its last sign of life, fetched or not (default: after 30 days, and only if
# it is fetched)
allready_keep_days: null

# gigabytes of sent data and packages that a node keeps for each user, beyond which unused ones go
allready_cache_gb: 100

# where the controller finds builds that pip's own sources lack
allready_torch_index: "https://download.pytorch.org/whl"

# seconds that a script's job waits for a silent node (default: as long as torch waits; 120 with `max_restarts`)
allready_patience: null

# Mbit/s that the fabric should give (default: what the NICs report)
allready_link_speed: null

# the share of the line rate below which a benchmark falls short (default: by fabric)
allready_min_percent: null
