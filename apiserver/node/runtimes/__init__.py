"""What a container is: what a script says, or a process on this machine."""
