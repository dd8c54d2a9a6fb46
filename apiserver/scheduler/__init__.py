"""The scheduler. `scheduler` is the loop, `cycle` chooses one pod's node, and `plugins` are the rules."""
