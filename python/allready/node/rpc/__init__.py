"""How a call arrives on a node, and is answered."""
