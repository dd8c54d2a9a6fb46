"""The controllers that make pods, and those that serve them: endpoints, volumes, budgets and quotas."""
