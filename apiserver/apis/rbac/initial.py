"""The standard roles and bindings. Those of the control plane's own components are left out."""

from collections.abc import Iterator

from apiserver.auth.rbac import GROUP
from apiserver.config import Config
from apiserver.meta import Object

_READ = "get list watch"
_WRITE = "create delete deletecollection patch update"
_ALL = "create delete deletecollection get list patch update watch"


def _rule(verbs: str, group: str, resources: str) -> Object:
    return {"verbs": verbs.split(), "apiGroups": [group], "resources": sorted(resources.split())}


def _urls(paths: str, verb: str = "get") -> Object:
    return {"verbs": [verb], "nonResourceURLs": paths.split()}


def _with(subresources: str, resources: str) -> str:
    """The resources, and these subresources of each, as words to add to others."""
    parts = ["", *(f"/{name}" for name in subresources.split())]
    return "".join(f" {resource}{part} " for resource in resources.split() for part in parts)


_CONDUITS = " pods/attach pods/exec pods/portforward pods/proxy "
_VIEW = [
    _rule(
        _READ,
        "",
        "configmaps endpoints pods serviceaccounts"
        + _with("status", "persistentvolumeclaims services")
        + _with("scale", "replicationcontrollers"),
    ),
    _rule(
        _READ,
        "",
        "bindings events limitranges namespaces/status pods/log pods/status replicationcontrollers/status"
        + _with("status", "resourcequotas"),
    ),
    _rule(_READ, "", "namespaces"),
    _rule(_READ, "discovery.k8s.io", "endpointslices"),
    _rule(
        _READ,
        "apps",
        "controllerrevisions"
        + _with("status", "daemonsets")
        + _with("scale status", "deployments replicasets statefulsets"),
    ),
    _rule(_READ, "autoscaling", _with("status", "horizontalpodautoscalers")),
    _rule(_READ, "batch", _with("status", "cronjobs jobs")),
    _rule(
        _READ,
        "extensions",
        "networkpolicies replicationcontrollers/scale"
        + _with("status", "daemonsets ingresses")
        + _with("scale status", "deployments replicasets"),
    ),
    _rule(_READ, "policy", _with("status", "poddisruptionbudgets")),
    _rule(_READ, "networking.k8s.io", "networkpolicies" + _with("status", "ingresses")),
    _rule(_READ, "resource.k8s.io", "resourceclaimtemplates" + _with("status", "resourceclaims")),
]
_EDIT = [
    _rule(_READ, "", "secrets services/proxy" + _CONDUITS),
    _rule("impersonate", "", "serviceaccounts"),
    _rule(_WRITE, "", "pods" + _CONDUITS),
    _rule("create", "", "pods/eviction"),
    _rule(
        _WRITE,
        "",
        "configmaps events persistentvolumeclaims secrets serviceaccounts services services/proxy"
        + _with("scale", "replicationcontrollers"),
    ),
    _rule("create", "", "serviceaccounts/token"),
    _rule(_WRITE, "apps", "daemonsets deployments/rollback" + _with("scale", "deployments replicasets statefulsets")),
    _rule(_WRITE, "autoscaling", "horizontalpodautoscalers"),
    _rule(_WRITE, "batch", "cronjobs jobs"),
    _rule(
        _WRITE,
        "extensions",
        "daemonsets deployments/rollback ingresses networkpolicies replicationcontrollers/scale"
        + _with("scale", "deployments replicasets"),
    ),
    _rule(_WRITE, "policy", "poddisruptionbudgets"),
    _rule(_WRITE, "networking.k8s.io", "ingresses networkpolicies"),
    _rule(_ALL, "coordination.k8s.io", "leases"),
    _rule(_WRITE, "resource.k8s.io", "resourceclaims resourceclaimtemplates"),
]
_ADMIN = [
    _rule("create", "authorization.k8s.io", "localsubjectaccessreviews"),
    _rule(_ALL, GROUP, "rolebindings roles"),
]
# Each role's rules, and the groups to which a ClusterRoleBinding of the same name gives it.
_PLAIN_ROLES: dict[str, tuple[list[Object], str]] = {
    "cluster-admin": ([_rule("*", "*", "*"), _urls("*", "*")], "system:masters"),
    "system:auth-delegator": (
        [
            _rule("create", "authentication.k8s.io", "tokenreviews"),
            _rule("create", "authorization.k8s.io", "subjectaccessreviews"),
        ],
        "",
    ),
    "system:basic-user": (
        [
            _rule("create", "authorization.k8s.io", "selfsubjectaccessreviews selfsubjectrulesreviews"),
            _rule("create", "authentication.k8s.io", "selfsubjectreviews"),
        ],
        "system:authenticated",
    ),
    "system:discovery": (
        [_urls("/api /api/* /apis /apis/* /healthz /livez /openapi /openapi/* /readyz /version /version/")],
        "system:authenticated",
    ),
    "system:monitoring": (
        [
            _urls("/healthz /healthz/* /livez /livez/* /metrics /metrics/slis /readyz /readyz/*"),
            _rule("get", "", "nodes/metrics"),
        ],
        "system:monitoring",
    ),
    "system:public-info-viewer": (
        [_urls("/healthz /livez /readyz /version /version/")],
        "system:authenticated system:unauthenticated",
    ),
    "system:service-account-issuer-discovery": (
        [
            _urls(
                "/.well-known/openid-configuration /.well-known/openid-configuration/ /openid/v1/jwks /openid/v1/jwks/"
            )
        ],
        "system:serviceaccounts",
    ),
}
# Each role's own rules, the role that gathers it in turn, and all that it gathers, in order of the sources' names.
_AGGREGATED_ROLES = {
    "view": (_VIEW, "edit", _VIEW),
    "edit": (_EDIT, "admin", _EDIT + _VIEW),
    "admin": (_ADMIN, "", _EDIT + _VIEW + _ADMIN),
}


def _gathered_by(role: str) -> dict[str, str]:
    return {f"{GROUP}/aggregate-to-{role}": "true"} if role else {}


def _metadata(name: str, gatherer: str = "") -> Object:
    labels = {"kubernetes.io/bootstrapping": "rbac-defaults", **_gathered_by(gatherer)}
    return {"name": name, "labels": labels, "annotations": {"rbac.authorization.kubernetes.io/autoupdate": "true"}}


def objects(config: Config) -> Iterator[tuple[str, Object]]:
    cluster_roles = f"clusterroles.{GROUP}"
    for name, (rules, groups) in _PLAIN_ROLES.items():
        yield cluster_roles, {"metadata": _metadata(name), "rules": rules}
        if groups:
            subjects = [{"kind": "Group", "apiGroup": GROUP, "name": group} for group in groups.split()]
            role = {"apiGroup": GROUP, "kind": "ClusterRole", "name": name}
            yield f"clusterrolebindings.{GROUP}", {"metadata": _metadata(name), "subjects": subjects, "roleRef": role}
    for name, (own, gatherer, gathered) in _AGGREGATED_ROLES.items():
        yield cluster_roles, {"metadata": _metadata(f"system:aggregate-to-{name}", name), "rules": own}
        aggregation = {"clusterRoleSelectors": [{"matchLabels": _gathered_by(name)}]}
        yield cluster_roles, {"metadata": _metadata(name, gatherer), "rules": gathered, "aggregationRule": aggregation}
    # The manifests of webhooks and of aggregated servers commonly bind it.
    metadata = {**_metadata("extension-apiserver-authentication-reader"), "namespace": "kube-system"}
    rule = {**_rule(_READ, "", "configmaps"), "resourceNames": ["extension-apiserver-authentication"]}
    yield f"roles.{GROUP}", {"metadata": metadata, "rules": [rule]}
