"""What the controller keeps on its own disk."""
