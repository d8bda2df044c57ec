"""Programs that run in the job's environment. Each is one file that needs nothing but torch."""
