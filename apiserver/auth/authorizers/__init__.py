"""The authorizers beside RBAC and the node's, and the order in which all are asked."""
