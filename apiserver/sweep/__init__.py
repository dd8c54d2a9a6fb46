"""The sweep: a test runs once without faults, and then again for each pair of one of its writes and a fault.

The pytest plugin and `apiserver sweep` only start the runs. All else is here.
"""
