"""Brings a stored default role or binding up to date at start, as upstream's rbac/reconciliation does.

A later version of Kubernetes grants more. Nothing that an administrator added is ever taken away.
"""

from apiserver.auth.policy_rules import first_not_held
from apiserver.meta import Object

AUTO_UPDATE = "rbac.authorization.kubernetes.io/autoupdate"


def reconciled(stored: Object, default: Object) -> Object:
    """`stored`, with what only `default` has. Its annotation can forbid that."""
    metadata = stored["metadata"]
    if metadata.get("annotations", {}).get(AUTO_UPDATE) == "false":
        return stored
    merged = {name: default["metadata"][name] | metadata.get(name, {}) for name in ("labels", "annotations")}
    result = {**stored, "metadata": metadata | merged}
    if stored.get("roleRef") != default.get("roleRef"):
        # Its subjects were meant for another role.
        result.pop("subjects", None)
        result["roleRef"] = default["roleRef"]
    subjects = result.get("subjects", [])
    if missing := [each for each in default.get("subjects", ()) if each not in subjects]:
        result["subjects"] = subjects + missing
    rules = stored.get("rules") or []
    if missing := [each for each in default.get("rules", ()) if each not in rules and first_not_held(rules, [each])]:
        result["rules"] = rules + missing
    return result
