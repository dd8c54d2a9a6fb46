"""`--runtime process`: a container is its command, run on this machine, under bubblewrap if that works here."""
