"""ClusterRoleBindings."""

from apiserver.apis.rbac.rolebindings import RoleBindings, binding_to, binding_validation
from apiserver.meta import Object
from apiserver.meta.problems import Problems, missing

_CLUSTER_ROLE_BINDING = binding_to("ClusterRole")


def _validate(obj: Object) -> Problems:
    yield from _CLUSTER_ROLE_BINDING(obj)
    for index, subject in enumerate(obj.get("subjects", ())):
        if subject["kind"] == "ServiceAccount" and "namespace" not in subject:
            yield missing(f"subjects[{index}].namespace")


class ClusterRoleBindings(RoleBindings):
    validation = binding_validation(_validate)


STRATEGY = ClusterRoleBindings
