"""The tool that adds a version to schemas/gates.json."""

from schemas.gate_list import add_version


def listed(name, *specs):
    keys = ("version", "preRelease", "default", "lockToDefault")
    return {"name": name, "versionedSpecs": [dict(zip(keys, spec, strict=True)) for spec in specs]}


def test_only_a_gate_that_flips_and_is_not_followed_needs_a_decision():
    gates = {
        "Flips": {"effect": "always off", "life": {"1.36": "alpha off"}},
        "Followed": {"effect": "followed", "life": {"1.36": "beta off"}},
        "Gone": {"effect": "always on", "life": {"1.35": "locked on"}},
        "LongGone": {"effect": "always on", "life": {"1.32": "locked on", "1.33": "removed"}},
    }
    upstream = [
        listed("Flips", ("1.36", "Alpha", False, False), ("1.38", "Beta", True, False)),
        listed("Followed", ("1.38", "GA", True, True)),
        listed("NewAlpha", ("1.38", "Alpha", False, False)),
        listed("NewBeta", ("1.38", "Beta", True, False)),
        listed("Later", ("1.39", "Alpha", False, False)),
    ]
    assert [line.partition(":")[0] for line in add_version(gates, upstream, 38)] == ["Flips", "NewBeta"]
    assert {name: gate["life"].get("1.38") for name, gate in gates.items()} == {
        "Flips": "beta on",
        "Followed": "locked on",
        "Gone": "removed",
        "LongGone": None,
        "NewAlpha": "alpha off",
        "NewBeta": "beta on",
    }
