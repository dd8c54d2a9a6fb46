"""Reads what a user says of the simulated nodes: how many there are, or what each one is like."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from apiserver.config import NodeConfig, StartupError
from apiserver.meta import Object

Nodes = int | Sequence[Mapping[str, Any]]


class _Description(msgspec.Struct, forbid_unknown_fields=True):
    name: str = ""
    labels: dict[str, str] = {}
    # Each as in a Node, or as kubectl takes it: "KEY=VALUE:EFFECT".
    taints: list[str | dict[str, str]] = []
    capacity: dict[str, str | int | float] = {}


def node_settings(nodes: Nodes) -> dict[str, Any]:
    """The fields of a Config. Raises StartupError."""
    if isinstance(nodes, int):
        return {"nodes": nodes}
    try:
        described = msgspec.convert(nodes, list[_Description])
    except msgspec.ValidationError as error:
        raise StartupError(f"nodes must be a number, or a list of name, labels, taints and capacity: {error}") from None
    configs = tuple(_config(number, each) for number, each in enumerate(described, 1))
    if len({config.name for config in configs}) < len(configs):
        raise StartupError("two nodes have the same name")
    return {"nodes": len(configs), "node_configs": configs}


def _config(number: int, described: _Description) -> NodeConfig:
    return NodeConfig(
        name=described.name or f"node-{number}",
        labels=described.labels,
        taints=tuple(_taint(taint) for taint in described.taints),
        capacity={resource: str(amount) for resource, amount in described.capacity.items()},
    )


def _taint(taint: str | Object) -> Object:
    if not isinstance(taint, str):
        return taint
    pair, _, effect = taint.partition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}
