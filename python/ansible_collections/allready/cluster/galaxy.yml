---
# The wheel carries this collection; it is not on Galaxy. `ansible-galaxy collection list` reads this file.
namespace: allready
name: cluster
version: 0.1.0
readme: README.md
authors: [the allready project]
license: [Apache-2.0]
description: From SSH access to a verified multi-node all-reduce
