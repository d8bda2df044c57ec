"""Reads a machine, and changes nothing."""
