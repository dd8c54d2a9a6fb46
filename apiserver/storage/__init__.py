"""Keys and bytes with revisions: the protocol, the embedded store and etcd."""
