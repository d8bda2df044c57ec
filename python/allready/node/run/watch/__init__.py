"""Watching a running job for stuck and slow ranks. It needs no controller, and never ends a job unasked."""
