"""The network of process pods. docs/network.md describes it. No part of it touches the machine's own network."""
