"""Sends the same mutated objects to our server and to a real kube-apiserver, and compares the answers."""
