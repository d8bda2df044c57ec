"""The types that every other package uses: findings, causes, errors, the cluster and its stored state."""
