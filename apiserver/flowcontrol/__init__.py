"""Priority and fairness: a FlowSchema gives a request its priority level, where it waits in a queue for seats."""
