"""Dynamic resource allocation. Its rules follow upstream's k8s.io/dynamic-resource-allocation/structured."""
