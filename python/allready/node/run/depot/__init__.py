"""A user's files on a node, kept by content: receiving them, passing them on to peers, and laying them out."""
