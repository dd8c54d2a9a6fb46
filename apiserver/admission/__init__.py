"""What may change or refuse a write once it is authorized: built-in plugins, policies and webhooks."""
