"""The part of a strategy that says what a kind refuses, and what it warns of."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, UpdateCheck, fields
from apiserver.meta.problems import Path, Problem, Problems

Warnings = Callable[[Object, Object | None], Iterable[str]]


@dataclass(frozen=True)
class Validation:
    # All but the common checks of metadata, which the pipeline makes.
    check: Check = fields()  # noqa: RUF009
    # Takes the object and the old one. Without it, an update is checked as a create is.
    check_update: UpdateCheck | None = None
    check_name: Check = names.dns_subdomain
    # Takes the path of a list or a map that the client sent empty, and the two objects. Mostly, empty is absent.
    check_empty_field: Callable[[Path, Object, Object | None], Problems] | None = None
    # Whether an update can go unchecked if it leaves the spec and the annotations as they are.
    reads_only_spec: bool = False
    # Takes a valid object, and the old one if there is one.
    warnings: Warnings | None = None
    # Runs before the object is prepared, and raises unless the caller has the further rights that it needs.
    authorize: Callable[[Context, Attributes], Awaitable[None]] | None = None
    # Runs last, for subresources too: checks that read other objects or take long. Adds to the problems so far.
    conclude: Callable[[Context, Attributes, Object, Object | None, list[Problem]], Awaitable[None]] | None = None
    # Whether a finalizer needs a domain in its name, unless it is one of the standard three.
    demands_qualified_finalizers: bool = True

    def problems(self, obj: Object, old: Object | None) -> Iterable[Problem]:
        if old is not None and self.check_update:
            return self.check_update(obj, old)
        return self.check(obj)
