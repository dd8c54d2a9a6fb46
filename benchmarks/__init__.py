"""Measures apiserver beside kube-apiserver. docs/performance.md has the method and the figures."""
