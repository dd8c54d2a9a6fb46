"""OpenID discovery of the keys that sign service accounts' tokens, so that others can verify those."""

from apiserver.auth.tokens import Tokens
from apiserver.codec import json
from apiserver.endpoints.messages import JSON, Pages, Request, Response
from apiserver.meta import Object, errors


class OpenId:
    def __init__(self, tokens: Tokens, address: str) -> None:
        self._tokens = tokens
        self._address = address

    def pages(self) -> dict[str, Pages]:
        return {".well-known": self._configuration, "openid": self._keys}

    async def _configuration(self, request: Request, segments: list[str]) -> Response | None:
        if segments != ["openid-configuration"]:
            return None
        document = {
            "issuer": self._tokens.issuer,
            "jwks_uri": f"https://{self._address}/openid/v1/jwks",
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": sorted({key.algorithm for key in self._tokens.keys.public}),
        }
        return _published(request, document, JSON)

    async def _keys(self, request: Request, segments: list[str]) -> Response | None:
        if segments != ["v1", "jwks"]:
            return None
        return _published(request, {"keys": self._tokens.published_keys()}, "application/jwk-set+json")


def _published(request: Request, document: Object, media: str) -> Response:
    if request.method != "GET":
        raise errors.method_not_allowed()
    return Response(200, json.encode(document), media, headers=[("Cache-Control", "public, max-age=3600")])
