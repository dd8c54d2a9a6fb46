"""Fills the Secrets that ask for a service account's token, and deletes them when the account is gone."""

import base64

from apiserver.client.objects import annotated, annotation, is_deleting, key_of
from apiserver.client.writes import remove, save
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.well_known import SERVICE_ACCOUNT_NAME_ANNOTATION, SERVICE_ACCOUNT_TOKEN_TYPE

_ACCOUNT_UID = "kubernetes.io/service-account.uid"


def _by_account(secret: Object) -> list[str]:
    if secret.get("type") != SERVICE_ACCOUNT_TOKEN_TYPE:
        return []
    return [f"{secret['metadata']['namespace']}/{annotation(secret, SERVICE_ACCOUNT_NAME_ANNOTATION)}"]


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


class TokensController(Controller):
    resource = "secrets"
    component = "serviceaccount-token-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._by_account = self.informer.index(_by_account)
        self.watch("serviceaccounts", self._on_account_change)

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if new and _by_account(new):
            self.queue.add(key_of(new))

    def _on_account_change(self, old: Object | None, new: Object | None) -> None:
        if old and new is None:
            for key in self._by_account.keys("/".join(key_of(old))):
                self.queue.add(key)

    async def reconcile(self, obj: Object) -> None:
        if not _by_account(obj) or is_deleting(obj):
            return
        namespace, name = key_of(obj)
        account = await self.client.get("serviceaccounts", annotation(obj, SERVICE_ACCOUNT_NAME_ANNOTATION), namespace)
        if account is None or annotation(obj, _ACCOUNT_UID) not in ("", account["metadata"]["uid"]):
            await remove(self.client, self.resource, obj)
            return
        access = self.context.access
        data = dict(obj.get("data", {}))
        if not data.get("token"):
            data["token"] = _encoded(access.tokens.for_secret(account, name).encode())
        if not data.get("namespace"):
            data["namespace"] = _encoded(namespace.encode())
        if access.credentials:
            data["ca.crt"] = _encoded(access.credentials.trust_pem)
        filled = annotated({**obj, "data": data}, {_ACCOUNT_UID: account["metadata"]["uid"]})
        await save(self.client, self.resource, obj, filled)


CONTROLLERS = (TokensController,)
