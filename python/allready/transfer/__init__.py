"""Packing what travels to the nodes: allready's own node code, and the user's project."""
