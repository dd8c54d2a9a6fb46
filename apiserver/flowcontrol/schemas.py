"""Which requests a FlowSchema matches, and the flow that each belongs to."""

from apiserver.auth.identities import account_of
from apiserver.meta import Object
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import User


class FlowSchema:
    def __init__(self, obj: Object) -> None:
        spec = obj["spec"]
        self.name: str = obj["metadata"]["name"]
        self.uid: str = obj["metadata"].get("uid", "")
        self.level: str = spec["priorityLevelConfiguration"]["name"]
        # Of its requests in the metrics.
        self.labels = (self.name, self.level)
        self.precedence: int = spec["matchingPrecedence"]
        self._method = spec.get("distinguisherMethod", {}).get("type")
        self._rules = [_Rule(rule) for rule in spec.get("rules", ())]

    def matches(self, user: User, info: RequestInfo) -> bool:
        return any(rule.has_subject(user) and rule.covers(info) for rule in self._rules)

    def flow(self, user: User, info: RequestInfo) -> str:
        """The flows of one level share it fairly."""
        distinguisher = {"ByUser": user.name, "ByNamespace": info.namespace}.get(self._method, "")
        return f"{self.name}/{distinguisher}"


class _Rule:
    def __init__(self, rule: Object) -> None:
        subjects = rule["subjects"]
        self._users = {each["user"]["name"] for each in subjects if "user" in each}
        self._groups = {each["group"]["name"] for each in subjects if "group" in each}
        accounts = [each["serviceAccount"] for each in subjects if "serviceAccount" in each]
        self._accounts = {(each["namespace"], each["name"]) for each in accounts}
        self._resource_rules = rule.get("resourceRules", ())
        self._path_rules = [_PathRule(each) for each in rule.get("nonResourceRules", ())]

    def has_subject(self, user: User) -> bool:
        if _has(self._users, user.name) or "*" in self._groups or not self._groups.isdisjoint(user.groups):
            return True
        account = account_of(user.name) if self._accounts else None
        return account is not None and (account in self._accounts or (account[0], "*") in self._accounts)

    def covers(self, info: RequestInfo) -> bool:
        if info.resource:
            return any(_covers_resource(rule, info) for rule in self._resource_rules)
        return any(rule.covers(info) for rule in self._path_rules)


def _has(names: set[str] | list[str], name: str) -> bool:
    return "*" in names or name in names


def _covers_resource(rule: Object, info: RequestInfo) -> bool:
    resource = f"{info.resource}/{info.subresource}" if info.subresource else info.resource
    if not (
        _has(rule["verbs"], info.verb) and _has(rule["apiGroups"], info.group) and _has(rule["resources"], resource)
    ):
        return False
    if info.namespace:
        return _has(rule.get("namespaces") or [], info.namespace)
    return bool(rule.get("clusterScope"))


class _PathRule:
    def __init__(self, rule: Object) -> None:
        self._verbs = set(rule["verbs"])
        self._urls = set(rule["nonResourceURLs"])
        # A URL also stands for the paths below it, with or without a star.
        self._prefixes = tuple(url.removesuffix("*").removesuffix("/") + "/" for url in self._urls)

    def covers(self, info: RequestInfo) -> bool:
        return _has(self._verbs, info.verb) and (_has(self._urls, info.path) or info.path.startswith(self._prefixes))
