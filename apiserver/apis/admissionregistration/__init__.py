"""The configuration of admission webhooks and policies."""
