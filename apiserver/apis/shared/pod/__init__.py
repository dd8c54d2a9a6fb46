"""The pod spec, which pods share with every kind that has a template: defaults, validation, warnings, arithmetic."""
