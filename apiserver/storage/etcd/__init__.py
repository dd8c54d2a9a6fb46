"""The store on etcd 3.4 or later."""
