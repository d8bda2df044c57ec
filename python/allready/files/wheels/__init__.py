"""Resolving, downloading and caching the environment's wheels on the controller."""
