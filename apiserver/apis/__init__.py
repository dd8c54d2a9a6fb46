"""Defaults, validation and table rows for each built-in kind. `shared` has what other packages may use too."""
