"""A Kubernetes API server. Its public Python interface is `apiserver.testing`; the rest is internal."""
