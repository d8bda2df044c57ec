"""Changes a machine, as root. Each module also tells how its own part stands."""
