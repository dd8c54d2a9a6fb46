"""JSON, YAML and protobuf, to and from plain Python values."""

# Far above any real object (a large CustomResourceDefinition nests about 40 deep), and low enough
# that code may recurse over a value without meeting Python's own limit.
DEEPEST_NESTING = 200


class DecodeError(Exception):
    """The bytes are not what their format demands, or are past a limit."""
