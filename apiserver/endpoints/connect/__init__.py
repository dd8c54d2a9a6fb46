"""The subresources that lead to a container, a node or a Service: log, exec, attach, portforward and proxy."""
