"""The rules by which nodes are filtered and scored, under upstream's names and with its default weights."""
