"""Runs a member's job: its files, its supervisor, its turn, its watch, and the probes before it."""
