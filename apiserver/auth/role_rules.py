"""A short way to write the rules of the default roles. Each argument is a list of words."""

from apiserver.meta import Object

READ = "get list watch"
WRITE = "create delete deletecollection patch update"
ALL = "create delete deletecollection get list patch update watch"


def rule(verbs: str, groups: str, resources: str, *, names: str = "") -> Object:
    """The group whose name is empty is written as `core`."""
    api_groups = ["" if group == "core" else group for group in groups.split()]
    made = {"verbs": verbs.split(), "apiGroups": api_groups, "resources": resources.split()}
    return {**made, "resourceNames": names.split()} if names else made


def urls(paths: str, verbs: str = "get") -> Object:
    return {"verbs": verbs.split(), "nonResourceURLs": paths.split()}


RECORD_EVENTS = rule("create patch update", "core events.k8s.io", "events")
