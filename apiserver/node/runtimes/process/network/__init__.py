"""The network of process pods. docs/process-runtime.md describes it. It never touches the machine's own network."""
