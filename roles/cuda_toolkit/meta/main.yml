---
dependencies: [allready.cluster.common]
