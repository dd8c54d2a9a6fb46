"""Named values sorted into groups, so that a count costs nothing and a change costs little."""

from collections.abc import Collection, Hashable, Iterable, KeysView
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Groups(Generic[Value]):
    """A value may be in any number of groups. Each group lists the value that was put last at its end."""

    def __init__(self) -> None:
        self.all: dict[str, Value] = {}
        self._members: dict[Hashable, dict[str, Value]] = {}
        self._groups_of: dict[str, Collection[Hashable]] = {}

    def __getitem__(self, group: Hashable) -> dict[str, Value]:
        """A group's values by name, only to be read."""
        return self._members.get(group, {})

    def count(self, group: Hashable) -> int:
        return len(self._members.get(group, ()))

    def occupied(self) -> KeysView[Hashable]:
        """The groups that have a member."""
        return self._members.keys()

    def put(self, name: str, value: Value, groups: Iterable[Hashable]) -> None:
        self.discard(name)
        self.all[name] = value
        self._groups_of[name] = tuple(groups)
        for group in self._groups_of[name]:
            self._members.setdefault(group, {})[name] = value

    def discard(self, name: str) -> None:
        self.all.pop(name, None)
        for group in self._groups_of.pop(name, ()):
            members = self._members[group]
            del members[name]
            if not members:
                del self._members[group]
