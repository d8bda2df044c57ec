"""Code that runs on nodes: Python 3.9, the standard library (workers: torch), and relative imports only.

It is imported under three names: `allready.node` on the controller, `module_utils.node` in the collection's modules,
and `allready_node` in the archive that `allready.files.archive` builds.
"""
