"""Signs tokens with the server's keys, and checks their signatures."""

from contextlib import suppress

import jwt

from apiserver.auth.keys import AccountKeys, PublicKey
from apiserver.meta import Object


class Signatures:
    def __init__(self, keys: AccountKeys) -> None:
        self._keys = keys

    def sign(self, claims: Object) -> str:
        own = self._keys.own
        return jwt.encode(claims, self._keys.private, own.algorithm, headers={"kid": own.id, "typ": None})

    def key_that_signed(self, token: str) -> PublicKey | None:
        """Each key is tried, since tokens of earlier releases do not name theirs."""
        for key in self._keys.public:
            with suppress(jwt.PyJWTError):
                jwt.api_jws.decode(token, key.key, [key.algorithm])
                return key
        return None

    def web_keys(self) -> list[Object]:
        published = []
        for key in self._keys.public:
            numbers = jwt.get_algorithm_by_name(key.algorithm).to_jwk(key.key, as_dict=True)
            numbers.pop("key_ops", None)
            published.append({"use": "sig", "kid": key.id, "alg": key.algorithm, **numbers})
        return published
