"""The FlowSchemas and priority levels that every cluster has."""

from collections.abc import Iterator
from functools import cache

from apiserver.catalog.release import Release
from apiserver.config import Config
from apiserver.meta import Object
from apiserver.meta.names import new_uid

FLOW_SCHEMAS = "flowschemas.flowcontrol.apiserver.k8s.io"
LEVELS = "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io"
# While it is "true", the server puts back the default spec.
AUTO_UPDATE = "apf.kubernetes.io/autoupdate-spec"
# The names of the two schemas and the two levels that a user cannot redefine.
MANDATORY = ("exempt", "catch-all")


def _queued(shares: int, lendable: int, queues: int, hand_size: int = 6) -> Object:
    response = {"type": "Queue", "queuing": {"queues": queues, "handSize": hand_size, "queueLengthLimit": 50}}
    return _limited(shares, lendable, response)


def _limited(shares: int, lendable: int, response: Object) -> Object:
    limited = {"nominalConcurrencyShares": shares, "limitResponse": response, "lendablePercent": lendable}
    return {"type": "Limited", "limited": limited}


def _groups(*names: str) -> list[Object]:
    return [{"kind": "Group", "group": {"name": name}} for name in names]


def _users(*names: str) -> list[Object]:
    return [{"kind": "User", "user": {"name": name}} for name in names]


def _system_accounts(*names: str) -> list[Object]:
    return [{"kind": "ServiceAccount", "serviceAccount": {"namespace": "kube-system", "name": name}} for name in names]


def _resource_rule(verbs: list[str], group: str, resources: list[str], *, cluster_scope: bool) -> Object:
    scope = {"clusterScope": True} if cluster_scope else {}
    return {"verbs": verbs, "apiGroups": [group], "resources": resources, **scope, "namespaces": ["*"]}


def _schema(level: str, precedence: int, method: str, subjects: list[Object], rules: Object) -> Object:
    spec: Object = {"priorityLevelConfiguration": {"name": level}, "matchingPrecedence": precedence}
    if method:
        spec["distinguisherMethod"] = {"type": method}
    return {**spec, "rules": [{"subjects": subjects, **rules}]}


_EVERYONE = _groups("system:unauthenticated", "system:authenticated")
_NODES = _groups("system:nodes")
_CONTROLLER_MANAGER = _users("system:kube-controller-manager")
_SCHEDULER = _users("system:kube-scheduler")
_SYSTEM_ACCOUNTS = _system_accounts("*")

_EVERYTHING = {
    "resourceRules": [_resource_rule(["*"], "*", ["*"], cluster_scope=True)],
    "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
}
_PROBES = {"nonResourceRules": [{"verbs": ["get"], "nonResourceURLs": ["/healthz", "/readyz", "/livez"]}]}
_LOCKING = ["get", "create", "update"]
_LEASE_LOCKS = _resource_rule(_LOCKING, "coordination.k8s.io", ["leases"], cluster_scope=False)
_ELECTIONS = {"resourceRules": [_LEASE_LOCKS]}
_HEARTBEATS = {
    "resourceRules": [
        _resource_rule(["*"], "", ["nodes", "nodes/status"], cluster_scope=True),
        _resource_rule(["*"], "coordination.k8s.io", ["leases"], cluster_scope=False),
    ]
}

LEVEL_SPECS = {
    "exempt": {"type": "Exempt", "exempt": {"nominalConcurrencyShares": 0, "lendablePercent": 0}},
    "catch-all": _limited(5, 0, {"type": "Reject"}),
    "system": _queued(30, 33, 64),
    "node-high": _queued(40, 25, 64),
    "leader-election": _queued(10, 0, 16, hand_size=4),
    "workload-high": _queued(40, 50, 128),
    "workload-low": _queued(100, 90, 128),
    "global-default": _queued(20, 50, 128),
}
SCHEMA_SPECS = {
    "exempt": _schema("exempt", 1, "", _groups("system:masters"), _EVERYTHING),
    "probes": _schema("exempt", 2, "", _EVERYONE, _PROBES),
    "system-leader-election": _schema(
        "leader-election", 100, "ByUser", [*_CONTROLLER_MANAGER, *_SCHEDULER, *_SYSTEM_ACCOUNTS], _ELECTIONS
    ),
    "system-node-high": _schema("node-high", 400, "ByUser", _NODES, _HEARTBEATS),
    "system-nodes": _schema("system", 500, "ByUser", _NODES, _EVERYTHING),
    "kube-controller-manager": _schema("workload-high", 800, "ByNamespace", _CONTROLLER_MANAGER, _EVERYTHING),
    "kube-scheduler": _schema("workload-high", 800, "ByNamespace", _SCHEDULER, _EVERYTHING),
    "kube-system-service-accounts": _schema("workload-high", 900, "ByNamespace", _SYSTEM_ACCOUNTS, _EVERYTHING),
    "service-accounts": _schema("workload-low", 9000, "ByUser", _groups("system:serviceaccounts"), _EVERYTHING),
    "global-default": _schema("global-default", 9900, "ByUser", _EVERYONE, _EVERYTHING),
    "catch-all": _schema("catch-all", 10_000, "ByUser", _EVERYONE, _EVERYTHING),
}
# From the time when leaders were elected through Endpoints and ConfigMaps.
_SCHEMA_SPECS_BEFORE_34 = {
    "endpoint-controller": _schema(
        "workload-high",
        150,
        "ByUser",
        [*_CONTROLLER_MANAGER, *_system_accounts("endpoint-controller", "endpointslicemirroring-controller")],
        {"resourceRules": [_resource_rule(_LOCKING, "", ["endpoints"], cluster_scope=False)]},
    ),
    "workload-leader-election": _schema(
        "leader-election",
        200,
        "ByUser",
        _SYSTEM_ACCOUNTS,
        {
            "resourceRules": [
                _resource_rule(_LOCKING, "", ["endpoints", "configmaps"], cluster_scope=False),
                _LEASE_LOCKS,
            ]
        },
    ),
}


def dangling_condition(level: str, *, exists: bool) -> Object:
    named = f'This FlowSchema references the PriorityLevelConfiguration object named "{level}"'
    if exists:
        return {"type": "Dangling", "status": "False", "reason": "Found", "message": f"{named} and it exists"}
    return {
        "type": "Dangling",
        "status": "True",
        "reason": "NotFound",
        "message": f"{named} but there is no such object",
    }


def _default(name: str, spec: Object, status: Object) -> Object:
    # Response headers carry these UIDs, possibly before the objects are stored. So they are chosen here.
    metadata = {"name": name, "uid": new_uid(), "generation": 1, "annotations": {AUTO_UPDATE: "true"}}
    return {"metadata": metadata, "spec": spec, "status": status}


def _found(spec: Object) -> Object:
    return {"conditions": [dangling_condition(spec["priorityLevelConfiguration"]["name"], exists=True)]}


DEFAULT_LEVELS = {name: _default(name, spec, {}) for name, spec in LEVEL_SPECS.items()}


@cache
def default_schemas(minor: int) -> dict[str, Object]:
    specs = SCHEMA_SPECS | (_SCHEMA_SPECS_BEFORE_34 if minor < 34 else {})
    return {name: _default(name, spec, _found(spec)) for name, spec in specs.items()}


def objects(config: Config, release: Release) -> Iterator[tuple[str, Object]]:
    yield from ((LEVELS, level) for level in DEFAULT_LEVELS.values())
    yield from ((FLOW_SCHEMAS, schema) for schema in default_schemas(release.minor).values())
