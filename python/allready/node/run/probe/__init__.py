"""Observations from where a job would run: the same unit, limits and container. Runs on Python 3.8 too."""
