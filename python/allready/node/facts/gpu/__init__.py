"""What a node knows about its GPUs and their driver."""
