"""Direct cables between nodes: finding them, and giving them addresses."""
