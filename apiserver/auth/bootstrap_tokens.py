"""The tokens with which a kubelet joins: `ID.SECRET`, each described by a Secret in kube-system."""

import base64
import hmac
import re

from apiserver.auth.identities import with_implied_group
from apiserver.client.protocols import Client
from apiserver.meta.times import epoch_seconds
from apiserver.meta.users import User

_TOKEN = re.compile(r"([a-z0-9]{6})\.([a-z0-9]{16})")
_GROUP = "system:bootstrappers"
_EXTRA_GROUP = re.compile(rf"{_GROUP}:[a-z0-9:-]{{0,255}}[a-z0-9]")


async def bootstrap_user(token: str, client: Client, now: float) -> User | None:
    parts = _TOKEN.fullmatch(token)
    if not parts:
        return None
    token_id, token_secret = parts.groups()
    secret = await client.recent("secrets", f"bootstrap-token-{token_id}", "kube-system")
    if not secret or secret.get("type") != "bootstrap.kubernetes.io/token" or "deletionTimestamp" in secret["metadata"]:
        return None
    data = {
        key: base64.b64decode(value or "").decode(errors="replace") for key, value in secret.get("data", {}).items()
    }
    if not hmac.compare_digest(data.get("token-secret", "").encode(), token_secret.encode()):
        return None
    if data.get("token-id") != token_id or data.get("usage-bootstrap-authentication") != "true":
        return None
    if _has_expired(data.get("expiration", ""), now):
        return None
    extra_groups = data["auth-extra-groups"].split(",") if data.get("auth-extra-groups") else []
    if not all(map(_EXTRA_GROUP.fullmatch, extra_groups)):
        return None
    name = f"system:bootstrap:{token_id}"
    return User(name, with_implied_group(name, sorted({_GROUP, *extra_groups})))


def _has_expired(expiration: str, now: float) -> bool:
    try:
        return bool(expiration) and now > epoch_seconds(expiration)
    except ValueError:
        return True
