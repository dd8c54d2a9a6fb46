"""Kubernetes' authorizer library: `authorizer.group('apps').resource('deployments').check('create').allowed()`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from apiserver.cel.budget import spend
from apiserver.cel.library.table import CLASSES, Function, define, opaque

# Upstream's price, which lets an expression make two checks.
_CHECK_COST = 350_000


@opaque
@dataclass(frozen=True)
class Decision:
    allowed: bool
    reason: str = ""
    error: str = ""


@opaque
@dataclass(frozen=True)
class Authorizer:
    """A question that an expression builds step by step.

    `decide` gets what was set: "verb", the narrowings by their names, and "serviceAccount" as "NAMESPACE:NAME".
    """

    decide: Callable[[dict[str, str]], Decision]
    asked: dict[str, str] = field(default_factory=dict)

    def check(self, verb: str) -> Decision:
        spend(_CHECK_COST)
        return self.decide({**self.asked, "verb": verb})


def _narrowing(key: str) -> Function:
    return lambda question, *words: replace(question, asked={**question.asked, key: ":".join(words)})


# To the checker each stage of a question is a type, so that its steps come in order.
CLASSES.update(PathCheck=Authorizer, GroupCheck=Authorizer, ResourceCheck=Authorizer)
define("Authorizer .serviceAccount(string, string): Authorizer", _narrowing("serviceAccount"))
define("Authorizer .path(string): PathCheck", _narrowing("path"))
define("Authorizer .group(string): GroupCheck", _narrowing("group"))
define("GroupCheck .resource(string): ResourceCheck", _narrowing("resource"))
for name in ("subresource", "namespace", "name", "fieldSelector", "labelSelector"):
    define(f"ResourceCheck .{name}(string): ResourceCheck", _narrowing(name))
define("PathCheck|ResourceCheck .check(string): Decision", Authorizer.check)
define("Decision .allowed(): bool", lambda decision: decision.allowed)
define("Decision .reason(): string", lambda decision: decision.reason)
define("Decision .error(): string", lambda decision: decision.error)
define("Decision .errored(): bool", lambda decision: bool(decision.error))
