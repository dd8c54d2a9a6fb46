"""A service account's /token."""

from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.meta.checks import between, fields
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import invalid, quote
from apiserver.meta.times import timestamp
from apiserver.registry.subresources import Action

_DEFAULT_SECONDS = 3600
_REQUEST = fields(spec=fields(expirationSeconds=between(600, 2**32)))
_BINDABLE = {"Pod": "pods", "Secret": "secrets", "Node": "nodes"}


class TokenRequest(Action):
    def default(self, body: Object) -> None:
        if body["spec"]["expirationSeconds"] is None:
            body["spec"]["expirationSeconds"] = _DEFAULT_SECONDS

    async def run(self, body: Object, attributes: Attributes, context: Context) -> Object:
        metadata = body["metadata"]
        spec = body["spec"]
        if metadata.get("name", attributes.name) != attributes.name:
            problem = invalid("metadata.name", metadata["name"], "must be the service account's name, or empty")
            raise errors.invalid(attributes.kind.group, attributes.kind.kind, attributes.name, [problem])
        account = await _existing(context, "serviceaccounts", attributes.name, attributes.namespace)
        if context.release.has("TokenRequestServiceAccountUIDValidation"):
            _check_uid(metadata, account, attributes.kind.group, attributes.kind.kind)
        elif context.release.minor >= 34 and metadata.get("uid") not in (None, account["metadata"]["uid"]):
            attributes.warnings.append("metadata.uid is not the service account's UID, which a later version refuses")
        if problems := list(_REQUEST(body)):
            raise errors.invalid(attributes.kind.group, attributes.kind.kind, "", problems)
        bound = await _bind(context, attributes, spec["boundObjectRef"]) if spec["boundObjectRef"] is not None else None
        now = int(context.clock.now())
        expires = now + spec["expirationSeconds"]
        spec["audiences"] = spec["audiences"] or list(context.access.tokens.audiences)
        metadata.update(_identity(account), creationTimestamp=timestamp(now))
        token = context.access.tokens.for_account(account, spec["audiences"], expires, bound)
        return {**body, "status": {"token": token, "expirationTimestamp": timestamp(expires)}}


async def _bind(context: Context, attributes: Attributes, reference: Object) -> Object:
    """The claims that tie a token to the object."""
    kind = reference.get("kind", "")
    if kind not in _BINDABLE or reference.get("apiVersion", "").rpartition("/")[0]:
        raise errors.bad_request(f"a token can be bound to a Pod, a Secret or a Node, not to {quote(reference)}")
    if "name" not in reference:
        raise errors.bad_request("the bound object reference needs a name")
    target = await _existing(context, _BINDABLE[kind], reference["name"], attributes.namespace)
    claims = {kind.lower(): _identity(target)}
    if kind == "Pod":
        if target["spec"].get("serviceAccountName") != attributes.name:
            raise errors.bad_request(f"the pod does not run as the service account {quote(attributes.name)}")
        if node_name := target["spec"].get("nodeName"):
            node = await context.client.get("nodes", node_name)
            claims["node"] = _identity(node) if node else {"name": node_name}
    _check_uid(reference, target, "", kind)
    return claims


async def _existing(context: Context, resource: str, name: str, namespace: str) -> Object:
    if found := await context.client.get(resource, name, namespace):
        return found
    raise errors.not_found(context.client.resource(resource), name)


def _identity(obj: Object) -> Object:
    return {"name": obj["metadata"]["name"], "uid": obj["metadata"]["uid"]}


def _check_uid(reference: Object, obj: Object, group: str, kind: str) -> None:
    name = obj["metadata"]["name"]
    uid = obj["metadata"]["uid"]
    if reference.get("uid", uid) != uid:
        message = (
            f"{obj['kind']} {quote(name)} has the UID {uid}, not {quote(reference['uid'])}: it may have been replaced"
        )
        raise ApiError(409, "Conflict", message, errors.identify(group, kind, name))
