"""Findings that several commands share: about access to a node, its GPUs, its RDMA and its environment."""
