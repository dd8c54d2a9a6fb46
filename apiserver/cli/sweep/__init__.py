"""`apiserver sweep` and `apiserver run`: any command, on a new cluster each time."""
