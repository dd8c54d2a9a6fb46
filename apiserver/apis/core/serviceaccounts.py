"""ServiceAccounts."""

from collections.abc import Iterable

from apiserver.apis.authentication.token_request import TokenRequest
from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.well_known import MOUNTABLE_SECRETS_ANNOTATION
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table
from apiserver.registry.validation import Validation


def _enforces_mountable_secrets(account: Object | None) -> bool:
    return at(account, "metadata", "annotations", MOUNTABLE_SECRETS_ANNOTATION) is not None


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    if _enforces_mountable_secrets(obj) and not _enforces_mountable_secrets(old):
        path = f"metadata.annotations[{MOUNTABLE_SECRETS_ANNOTATION}]"
        yield f"{path}: deprecated; keep such secrets in another namespace"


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
