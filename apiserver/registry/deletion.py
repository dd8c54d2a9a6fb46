"""The part of a strategy that says how a kind's objects are deleted."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.options import DeleteOptions


@dataclass(frozen=True)
class Deletion:
    # Whether a delete that removes the object answers with it, or with a Status.
    returns_object: bool = False
    # What happens to dependents when a delete does not say. None if the kind takes no part in garbage collection.
    default_propagation: str | None = "Background"
    # Raises for an object that may not be deleted.
    check: Callable[[Attributes], None] | None = None
    warnings: Callable[[DeleteOptions], Iterable[str]] | None = None
    # For a kind with graceful deletion: how long an object lingers, given the seconds that the delete asks for.
    grace_seconds: Callable[[Object, int | None], int] | None = None
    # For a kind whose first delete only marks the object: what else that delete changes, given the time.
    start_terminating: Callable[[Object, float], None] | None = None
    # Whether something besides metadata.finalizers keeps a deleted object in storage.
    is_held: Callable[[Object], bool] = lambda _: False
