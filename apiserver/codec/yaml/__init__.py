"""YAML as Kubernetes reads and writes it: version 1.1, with Go's idea of what is a number.

libyaml parses and emits. Values are turned into its events and back here, without recursion.
"""

from apiserver.codec.yaml.reading import decode, decode_all
from apiserver.codec.yaml.writing import encode

__all__ = ["decode", "decode_all", "encode"]
