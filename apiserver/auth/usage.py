"""Which rights each user has used, for a test that wants to know the smallest role that would do."""

from collections import defaultdict
from typing import NamedTuple

from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import User


class Use(NamedTuple):
    verb: str
    path: str
    group: str
    resource: str
    subresource: str
    namespace: str
    name: str

    @property
    def info(self) -> RequestInfo:
        return RequestInfo(**self._asdict())


class Usage:
    def __init__(self) -> None:
        # Both by the user's name.
        self.uses: dict[str, set[Use]] = defaultdict(set)
        self.groups: dict[str, set[str]] = defaultdict(set)

    def note(self, user: User, info: RequestInfo) -> None:
        path = "" if info.resource else info.path
        self.uses[user.name].add(
            Use(info.verb, path, info.group, info.resource, info.subresource, info.namespace, info.name)
        )
        self.groups[user.name].update(user.groups)
