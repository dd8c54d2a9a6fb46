"""Resource types and their compiled schemas, built-in and custom alike."""
