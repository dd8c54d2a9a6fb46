"""An object's history: who changed which of its fields, and when."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

from apiserver.inspection.contents import described
from apiserver.inspection.differences import Fields, changed_fields, shown
from apiserver.journal import Journal, StoredChange
from apiserver.meta import Object
from apiserver.meta.text import printable
from apiserver.meta.times import format_time
from apiserver.registry.registry import Registry
from apiserver.turns import in_a_thread

MOST_CHANGES = 1000
_FIELDS_IN_A_LINE = 4
# A report with more changes than this shows only each author's last few, so that a busy one hides no other.
_MOST_LINES = 25
_LINES_OF_EACH_AUTHOR = 5
# These go with a change of a condition, and say no more about it.
_TIMES = ("Time", "At")


@dataclass(frozen=True)
class Change:
    """One write that changed an object."""

    # On the server's clock.
    time: datetime
    # A client's user name, the name of a built-in controller, or "the test" for the handle and loaded manifests.
    user: str
    # The product in a client's User-Agent, such as "kubectl", or "".
    agent: str
    # create, update, patch or delete.
    verb: str
    subresource: str
    # By path, such as "spec.replicas", the old and the new value. None stands for a field that is absent.
    fields: Fields

    def __str__(self) -> str:
        return self._line("")

    def _line(self, subject: str) -> str:
        who = f"{self.user} ({self.agent})" if self.agent else self.user
        what = " ".join(filter(None, (self.verb, subject, self.subresource and f"/{self.subresource}")))
        paths = [] if self.verb == "create" else sorted(self.fields, key=_rank)
        details = [f"{path} {' -> '.join(map(shown, self.fields[path]))}" for path in paths[:_FIELDS_IN_A_LINE]]
        if len(paths) > _FIELDS_IN_A_LINE:
            details.append(f"and {len(paths) - _FIELDS_IN_A_LINE} more")
        line = f"{self.time:%H:%M:%S}.{self.time.microsecond // 1000:03} {what} by {who}"
        return printable(f"{line}: {', '.join(details)}" if details else line)


def as_json(change: Change) -> Object:
    fields = {path: {"old": old, "new": new} for path, (old, new) in change.fields.items()}
    return {**vars(change), "time": format_time(change.time, micro=True), "fields": fields, "line": str(change)}


async def history(journal: Journal, registry: Registry, resource: str, name: str, namespace: str) -> list[Change]:
    """Oldest first. Raises 404 for a resource that is not stored."""
    stored = changes_of(journal, registry, resource, name, namespace)[-MOST_CHANGES:]
    return await in_a_thread(lambda: [_explained(change) for change in stored])


def changes_of(journal: Journal, registry: Registry, resource: str, name: str, namespace: str) -> list[StoredChange]:
    place = (registry.find_cacher(resource).name, namespace if registry.find(resource).resource.namespaced else "")
    return [
        change for change in journal.changes if change.name == name and (change.resource, change.namespace) == place
    ]


def lines_for_report(changes: list[StoredChange], *, names_objects: bool) -> list[str]:
    kept = changes if len(changes) <= _MOST_LINES else _last_of_each_author(changes)[-_MOST_LINES:]
    lines = [f"({len(changes) - len(kept)} more are left out)"] if len(kept) < len(changes) else []
    for change in kept:
        subject = described(change.resource, change.namespace, change.name) if names_objects else ""
        lines.append(_explained(change)._line(subject))
    return lines


def _last_of_each_author(changes: list[StoredChange]) -> list[StoredChange]:
    counts: Counter[tuple[str, str | None]] = Counter()
    kept = []
    for change in reversed(changes):
        author = (change.author.user, change.author.agent)
        counts[author] += 1
        if counts[author] <= _LINES_OF_EACH_AUTHOR:
            kept.append(change)
    return kept[::-1]


def _explained(change: StoredChange) -> Change:
    return Change(
        time=datetime.fromtimestamp(change.time, UTC),
        user=change.author.user,
        agent=change.author.agent or "",
        verb=_verb(change),
        subresource=change.subresource,
        fields=changed_fields(change),
    )


def _verb(change: StoredChange) -> str:
    """What happened to the object. An apply may create it, and a Binding's create updates it."""
    if change.before is None:
        return "create"
    if change.after is None or change.author.verb in ("delete", "deletecollection"):
        return "delete"
    return "patch" if change.author.verb == "patch" else "update"


def _rank(path: str) -> tuple[bool, bool, bool]:
    """Puts the fields that tell most first."""
    return path.endswith(_TIMES), "[" in path, not path.startswith("spec")
