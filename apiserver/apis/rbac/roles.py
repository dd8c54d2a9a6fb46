"""Roles."""

from dataclasses import replace

from apiserver.apis.rbac.clusterroles import POLICY_RULE, ClusterRoles
from apiserver.meta.checks import each, fields, holds

_NO_URLS = fields(nonResourceURLs=holds(lambda urls: not urls, "only a ClusterRole can name non-resource URLs"))
_ROLE = fields(rules=each(POLICY_RULE, _NO_URLS))


class Roles(ClusterRoles):
    validation = replace(ClusterRoles.validation, check=_ROLE)


STRATEGY = Roles
