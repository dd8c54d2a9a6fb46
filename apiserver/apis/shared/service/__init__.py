"""The rules of Services, and the addresses and node ports that they hold."""
