"""Roles."""

from apiserver.apis.rbac.clusterroles import POLICY_RULE, ClusterRoles
from apiserver.meta import Object
from apiserver.meta.checks import each, fields, holds
from apiserver.meta.problems import Problems

_NO_URLS = fields(nonResourceURLs=holds(lambda urls: not urls, "only a ClusterRole can name non-resource URLs"))
_ROLE = fields(rules=each(POLICY_RULE, _NO_URLS))


class Roles(ClusterRoles):
    def validate(self, obj: Object) -> Problems:
        return _ROLE(obj)


STRATEGY = Roles
