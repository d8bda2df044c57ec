"""The controller's own files: caches, wheels, history, and what travels to and from the nodes."""
