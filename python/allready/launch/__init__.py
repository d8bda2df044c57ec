"""One command may take several jobs: which comes first, and what follows from each."""
