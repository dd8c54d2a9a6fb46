"""What each verb means, for every resource. It knows nothing of HTTP."""
