"""Runs in the job's own Python, perhaps in its container, and from Python 3.8. So it imports little, and reads job.json
as plain data: variables and arguments are out of reach of torchrun's macros and of the process list there."""
