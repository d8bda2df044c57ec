---
# Written by `make docs`, from python/allready/config.
argument_specs:
  main:
    short_description: Run the benchmark, or a script under torchrun
    examples: "- hosts: cluster\n  roles: [allready.cluster.launch]\n  vars: {allready_script: train.py}\n"
    options:
      allready_nodes:
        type: "int"
        description: "use the first N nodes that are not drained"
      allready_any_nodes:
        type: "int"
        description: "use any N nodes that are free"
      allready_node_names:
        type: "list"
        elements: "str"
        description: "use these nodes, in this order"
      allready_nproc_per_node:
        type: "list"
        elements: "str"
        description: "processes on every node, or on each (default: one a GPU)"
      allready_job_env:
        type: "dict"
        description: "a variable for the job; a name alone passes on this shell's"
      allready_env_files:
        type: "list"
        elements: "str"
        description: "a file of such variables"
      allready_script:
        type: "str"
        description: "the script to run in place of the benchmark"
      allready_script_args:
        type: "list"
        elements: "str"
        description: "its arguments, as a list"
      allready_options_file:
        type: "str"
        description: "a TOML file with options, script and args"
      allready_sweep:
        type: "list"
        elements: "str"
        description: "one run for each combination, with `{NAME}` in the arguments replaced"
      allready_after_job:
        type: "str"
        description: "start once this job has succeeded"
      allready_script_is_module:
        type: "bool"
        default: false
        description: "the script names a module, as with `python -m`"
      allready_no_python:
        type: "bool"
        default: false
        description: "the script is any program; a `.sh` file needs no such flag"
      allready_per_node:
        type: "bool"
        default: false
        description: "run the command once on each node, where it starts its own ranks"
      allready_independent:
        type: "bool"
        default: false
        description: "the nodes are meant to work apart, each in its own world"
      allready_end_with_first:
        type: "bool"
        default: false
        description: "the job is over when the first node's part ends"
      allready_job_name:
        type: "str"
        description: "a name that stands for the job's id"
      allready_job_image:
        type: "str"
        description: "run in this image: a `.sif` file here or on the nodes, or a registry's name"
      allready_job_data:
        type: "list"
        elements: "str"
        description: "a model or a data set, sent once and cached"
      allready_job_packages:
        type: "list"
        elements: "str"
        description: "a package for this job"
      allready_job_requirements:
        type: "list"
        elements: "str"
        description: "a requirements file for this job"
      allready_with_project:
        type: "bool"
        default: false
        description: "install the project and what it declares"
      allready_job_torch:
        type: "str"
        description: "if packages want another torch: pass over that, or give the job its own"
      allready_refresh:
        type: "bool"
        default: false
        description: "choose the packages' versions anew, and pull the image again"
      allready_hf_repositories:
        type: "list"
        elements: "str"
        description: "a model of Hugging Face, or datasets/NAME, to load by name"
      allready_resume_job:
        type: "str"
        description: "start with all that this earlier job wrote"
      allready_prefer:
        type: "list"
        elements: "str"
        description: "whose copy counts where files differ; `project` for your own"
      allready_without:
        type: "list"
        elements: "str"
        description: "go on without the files of this node, which is down"
      allready_project:
        type: "str"
        description: "what to send (default: the script's repository)"
      allready_shared:
        type: "bool"
        default: false
        description: "send nothing: the project is on storage that all nodes mount"
      allready_detach:
        type: "bool"
        default: false
        description: "return once the job has started"
      allready_wait_for_gpus:
        type: "bool"
        default: false
        description: "wait until the GPUs are free"
      allready_share_gpus:
        type: "bool"
        default: false
        description: "run even on GPUs that someone else is using"
      allready_max_restarts:
        type: "int"
        default: 0
        description: "restart after a failure or a reboot, up to N times"
      allready_rejoin_timeout:
        type: "int"
        default: 600
        description: "how long a restart waits for a lost node"
      allready_grace:
        type: "int"
        description: "how long ranks may take to end after SIGTERM (default: 30)"
      allready_stall_timeout:
        type: "int"
        description: "end the job once it has been stuck for this long"
      allready_time_limit:
        type: "str"
        description: "stop the job after so long, such as 90m or 2-12:00:00"
      allready_partition:
        type: "str"
        description: "Slurm's partition"
      allready_account:
        type: "str"
        description: "the account that Slurm charges"
      allready_sbatch_options:
        type: "list"
        elements: "str"
        description: "an option for sbatch, such as `--mem=64G`"
      allready_job_modules:
        type: "list"
        elements: "str"
        description: "a module of the site's to load"
      allready_requeue:
        type: "bool"
        default: false
        description: "under Slurm, go on after the time limit or preemption"
      allready_notify_me:
        type: "bool"
        default: false
        description: "tell me when the job ends, or is stuck"
      allready_no_watch:
        type: "bool"
        default: false
        description: "do not watch the job for stuck and slow ranks"
      allready_no_check:
        type: "bool"
        default: false
        description: "go on without trying the nodes first"
      allready_rerun_job:
        type: "str"
        description: "the job whose code, packages and data to run again"
      allready_collective:
        type: "str"
        choices: ["all-reduce", "all-gather", "reduce-scatter", "all-to-all", "broadcast"]
        default: "all-reduce"
        description: "what to measure: all-reduce, all-gather, reduce-scatter, all-to-all, broadcast"
      allready_min_bytes:
        type: "str"
        description: "the smallest message (default: 1K)"
      allready_max_bytes:
        type: "str"
        description: "the largest message (default: until the bandwidth levels off)"
      allready_factor:
        type: "int"
        description: "from one size to the next (default: 4)"
      allready_iterations:
        type: "int"
        description: "timed calls for each size (default: 20, as time allows)"
      allready_warmup:
        type: "int"
        description: "untimed calls after the verified one"
      allready_dtype:
        type: "str"
        choices: ["float32", "float16", "bfloat16"]
        default: "float32"
        description: "float32, float16 or bfloat16"
      allready_seconds:
        type: "int"
        description: "the time to aim for (default: 20)"
      allready_pairs:
        type: "bool"
        default: false
        description: "measure every pair, even without a shortfall"
      allready_accept:
        type: "bool"
        default: false
        description: "make this run the baseline"
      allready_metrics_file:
        type: "str"
        description: "also write the result in Prometheus' text format"
      allready_burn_in:
        type: "bool"
        default: false
        description: "load each device in place of the benchmark"
      allready_burn_minutes:
        type: "float"
        default: 5
        description: "for how long"
      allready_hold_node:
        type: "bool"
        default: false
        description: "in place of a script, hold one node for an editor"
      allready_env:
        type: "str"
        description: "an existing venv or conda environment on the nodes, used as it is (default: one that allready builds)"
      allready_runtime:
        type: "str"
        choices: ["native", "docker", "podman", "apptainer"]
        default: "native"
        description: "`native`; `docker` or `podman` for all jobs; or `apptainer`, for those that name an image"
      allready_image:
        type: "str"
        description: "a ready image with torch, such as NGC's (default: none)"
      allready_network:
        type: "str"
        description: "the subnet for cluster traffic (default: from the survey)"
      allready_interface:
        type: "str"
        description: "a node's NIC for cluster traffic (default: from the survey)"
      allready_rdma:
        type: "str"
        choices: ["auto", "any", "off"]
        default: "auto"
        description: "`auto` uses InfiniBand, or RoCE from 25 Gbit/s; `any` slower RoCE too; `off` only sockets"
      allready_ignore_ports:
        type: "list"
        elements: "str"
        description: "RDMA ports that are no rails, such as `mlx5_2` for storage (default: none)"
      allready_device:
        type: "str"
        choices: ["auto", "cpu"]
        default: "auto"
        description: "`cpu` treats a node as if it had no GPU"
      allready_ignore_gpus:
        type: "list"
        elements: "str"
        description: "cards to leave out, such as one for the display, by PCI device id (`1b06`) or bus address (`01:00.0`) (default: none)"
      allready_timeout:
        type: "int"
        default: 60
        description: "seconds that a benchmark waits for a silent rank"
      allready_keep_days:
        type: "int"
        description: "delete a job's directory so many days after its last sign of life, fetched or not (default: after 30 days, and only if it is fetched)"
      allready_cache_gb:
        type: "int"
        default: 100
        description: "gigabytes of sent data and packages that a node keeps for each user, beyond which unused ones go"
      allready_torch_index:
        type: "str"
        default: "https://download.pytorch.org/whl"
        description: "where the controller finds builds that pip's own sources lack"
      allready_patience:
        type: "int"
        description: "seconds that a script's job waits for a silent node (default: as long as torch waits; 120 with `max_restarts`)"
      allready_link_speed:
        type: "int"
        description: "Mbit/s that the fabric should give (default: what the NICs report)"
      allready_min_percent:
        type: "int"
        description: "the share of the line rate below which a benchmark falls short (default: by fabric)"
