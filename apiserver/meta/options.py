"""The options of reads and deletes, and which combinations of them are allowed."""

import msgspec

from apiserver.meta import Object, errors
from apiserver.meta.problems import Problems, forbidden, invalid, quote, unsupported
from apiserver.meta.selectors import FieldSelector, LabelSelector

PROPAGATION_POLICIES = ("Foreground", "Background", "Orphan")


def refuse_options(kind: str, problems: Problems) -> None:
    if found := list(problems):
        raise errors.invalid("meta.k8s.io", kind, "", found)


def parse_revision(text: str) -> int | None:
    """None where unset, which asks for the newest state; 0 accepts any state."""
    if not text:
        return None
    if not (text.isascii() and text.isdigit() and len(text) <= 20 and int(text) < 2**64):
        raise errors.bad_request(f"invalid resource version: {quote(text)} is not an unsigned number")
    return int(text)


class ListOptions(msgspec.Struct, kw_only=True):
    labels: LabelSelector = ()
    fields: FieldSelector = ()
    resource_version: str = ""
    match: str = ""
    limit: int = 0
    continue_token: str = ""
    watch: bool = False
    send_initial_events: bool | None = None
    bookmarks: bool = False
    timeout_seconds: int = 0

    def problems(self) -> Problems:
        field = "resourceVersionMatch"
        if self.match and self.continue_token:
            yield forbidden(field, f"{field} is forbidden when continue is provided")
        if self.watch:
            if self.send_initial_events is not None and self.match != "NotOlderThan":
                yield forbidden(field, f"sendInitialEvents requires setting {field} to NotOlderThan")
            if self.match and self.send_initial_events is None:
                yield forbidden(field, f"{field} is forbidden for watch unless sendInitialEvents is provided")
            if self.match not in ("", "NotOlderThan"):
                yield unsupported(field, self.match, ["NotOlderThan"])
            return
        if self.match and not self.resource_version:
            yield forbidden(field, f"{field} is forbidden unless resourceVersion is provided")
        if self.match not in ("", "Exact", "NotOlderThan"):
            yield unsupported(field, self.match, ["Exact", "NotOlderThan", ""])
        if self.match == "Exact" and self.resource_version == "0":
            yield forbidden(field, f'{field} "exact" is forbidden for resourceVersion "0"')
        if self.send_initial_events is not None:
            yield forbidden("sendInitialEvents", "sendInitialEvents is forbidden for list")

    def problems_without_watch_list(self) -> Problems:
        """For a watch, while that feature gate is off."""
        yield from self.problems()
        if self.send_initial_events is not None:
            why = "sendInitialEvents is forbidden for watch unless the WatchList feature gate is enabled"
            yield forbidden("sendInitialEvents", why)


class DeleteOptions(msgspec.Struct, kw_only=True):
    grace_seconds: int | None = None
    propagation: str | None = None
    orphan_dependents: bool | None = None
    uid: str | None = None
    resource_version: str | None = None

    @classmethod
    def from_object(cls, options: Object) -> "DeleteOptions":
        preconditions = options.get("preconditions", {})
        return cls(
            grace_seconds=options.get("gracePeriodSeconds"),
            propagation=options.get("propagationPolicy"),
            orphan_dependents=options.get("orphanDependents"),
            uid=preconditions.get("uid"),
            resource_version=preconditions.get("resourceVersion"),
        )

    def problems(self) -> Problems:
        if self.propagation is None:
            return
        if self.orphan_dependents is not None:
            why = "orphanDependents and deletionPropagation cannot be both set"
            yield invalid("propagationPolicy", self.propagation, why)
        if self.propagation not in PROPAGATION_POLICIES:
            yield unsupported("propagationPolicy", self.propagation, PROPAGATION_POLICIES)


def dry_run_problems(values: list[str]) -> Problems:
    return [unsupported("dryRun", values, ["All"])] if any(value != "All" for value in values) else ()
