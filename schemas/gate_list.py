"""Adds one version of Kubernetes to gates.json, from upstream's versioned_feature_list.yaml."""

import json
from pathlib import Path
from typing import Any

import yaml

Gates = dict[str, dict[str, Any]]
_STAGES = {"Alpha": "alpha", "Beta": "beta", "GA": "stable", "Deprecated": "deprecated"}


def _minor(version: str) -> int:
    return int(version.split(".")[1])


def _state(specs: list[dict[str, Any]], minor: int) -> str:
    """As gates.json spells it, or empty if the gate does not exist yet."""
    begun = [spec for spec in specs if _minor(spec["version"]) <= minor]
    if not begun:
        return ""
    spec = max(begun, key=lambda each: _minor(each["version"]))
    stage = "locked" if spec["lockToDefault"] else _STAGES[spec["preRelease"]]
    return f"{stage} {'on' if spec['default'] else 'off'}"


def add_version(gates: Gates, listed: list[dict[str, Any]], minor: int) -> list[str]:
    """Changes `gates`, and returns a line for each gate that needs a decision."""
    states = {entry["name"]: state for entry in listed if (state := _state(entry["versionedSpecs"], minor))}
    undecided = []
    for name in sorted(gates.keys() | states.keys()):
        # Until someone decides otherwise, the server says that it does not follow a new gate.
        gate = gates.setdefault(name, {"effect": "always off", "life": {}})
        earlier = [state for version, state in gate["life"].items() if _minor(version) < minor]
        before = earlier[-1] if earlier else ""
        state = states.get(name, "removed")
        if state != before:
            gate["life"][f"1.{minor}"] = state
        has_flipped = state != "removed" and state.endswith(" on") != before.endswith(" on")
        if has_flipped and gate["effect"] not in ("followed", "internal"):
            undecided.append(f"{name}: {before or 'new'} -> {state}, and here it is {gate['effect']}")
    return undecided


def update(gates_file: Path, feature_list: Path, minor: int) -> list[str]:
    gates = json.loads(gates_file.read_bytes())
    undecided = add_version(gates, yaml.safe_load(feature_list.read_bytes()), minor)
    rows = ",\n".join(f"{json.dumps(name)}: {json.dumps(gates[name])}" for name in sorted(gates))
    gates_file.write_text(f"{{\n{rows}\n}}\n")
    return undecided
