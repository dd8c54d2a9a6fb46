"""ServiceAccounts."""

from collections.abc import Iterable

from apiserver.apis.authentication.token_request import TokenRequest
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.registry.calls import Call
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column

_ENFORCE_MOUNTABLE = "kubernetes.io/enforce-mountable-secrets"


def _enforces_mountable_secrets(account: Object | None) -> bool:
    return at(account, "metadata", "annotations", _ENFORCE_MOUNTABLE) is not None


class ServiceAccounts(Strategy):
    returns_deleted = True
    subresources = {"token": TokenRequest()}
    columns = (NAME, Column("Secrets", lambda obj, _: len(obj.get("secrets", ()))), AGE)

    def prepare_create(self, obj: Object, call: Call) -> None:
        if "secrets" in obj:
            obj["secrets"] = [{"name": secret["name"]} if "name" in secret else {} for secret in obj["secrets"]]

    def prepare_update(self, obj: Object, old: Object, call: Call) -> None:
        self.prepare_create(obj, call)

    def warnings(self, obj: Object, old: Object | None) -> Iterable[str]:
        if _enforces_mountable_secrets(obj) and not _enforces_mountable_secrets(old):
            yield f"metadata.annotations[{_ENFORCE_MOUNTABLE}]: deprecated; keep such secrets in another namespace"


STRATEGY = ServiceAccounts
