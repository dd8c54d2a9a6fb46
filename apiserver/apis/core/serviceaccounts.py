"""ServiceAccounts."""

from collections.abc import Iterable

from apiserver.apis.authentication.token_request import TokenRequest
from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table
from apiserver.registry.validation import Validation

_ENFORCE_MOUNTABLE = "kubernetes.io/enforce-mountable-secrets"


def _enforces_mountable_secrets(account: Object | None) -> bool:
    return at(account, "metadata", "annotations", _ENFORCE_MOUNTABLE) is not None


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    if _enforces_mountable_secrets(obj) and not _enforces_mountable_secrets(old):
        yield f"metadata.annotations[{_ENFORCE_MOUNTABLE}]: deprecated; keep such secrets in another namespace"


class ServiceAccounts(Strategy):
    subresources = {"token": TokenRequest()}
    table = Table(NAME, Column("Secrets", lambda obj, _: len(obj.get("secrets", ()))), AGE)
    validation = Validation(warnings=_warnings)
    deletion = Deletion(returns_object=True)

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        if "secrets" in obj:
            obj["secrets"] = [{"name": secret["name"]} if "name" in secret else {} for secret in obj["secrets"]]

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        self.prepare_create(obj, attributes)


STRATEGY = ServiceAccounts
