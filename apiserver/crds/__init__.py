"""Custom resources: their definitions, serving them, and looking after them."""
