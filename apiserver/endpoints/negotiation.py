"""Media types: which one a body is in, and in which one and what shape to answer."""

from collections.abc import Awaitable, Callable
from enum import IntEnum, auto
from functools import lru_cache
from typing import Any, NamedTuple

from apiserver.catalog.schema import Schema
from apiserver.codec import DecodeError, TooManyValuesError, decode_off_the_loop, json, protobuf, yaml
from apiserver.endpoints.messages import JSON, Request
from apiserver.meta import errors

YAML = "application/yaml"
PROTOBUF = "application/vnd.kubernetes.protobuf"
MEDIA_TYPES = (JSON, YAML, PROTOBUF)
TABLE = "Table"
METADATA = "PartialObjectMetadata"
METADATA_LIST = "PartialObjectMetadataList"
AGGREGATED = "APIGroupDiscoveryList"
_META_VERSIONS = ("meta.k8s.io/v1", "meta.k8s.io/v1beta1")
_HUMAN_AGENTS = ("curl", "Wget", "Mozilla")
_LONGEST_REMEMBERED = 512
# Far more than any client sends. A megabyte of clauses would take seconds to rank.
LONGEST_ACCEPT = 16 * 1024


class Format(NamedTuple):
    media: str = JSON
    # "" for the object as it is, or else the kind to show it as, and that kind's API version.
    shape: str = ""
    shape_version: str = ""
    pretty: bool = False


PLAIN_JSON = Format()


class Offer(IntEnum):
    """What a path can answer with."""

    BUILT_IN = auto()
    CUSTOM = auto()
    DISCOVERY_ROOT = auto()
    DISCOVERY_ROOT_WITH_BETA = auto()
    UNSHAPED = auto()
    ONLY_JSON = auto()


def _is_view(form: Format) -> bool:
    if form.shape_version not in _META_VERSIONS:
        return False
    return form.shape in (METADATA, METADATA_LIST) or (form.shape == TABLE and form.media != PROTOBUF)


_ALLOWS: dict[Offer, Callable[[Format], bool]] = {
    Offer.BUILT_IN: lambda form: not form.shape_version or _is_view(form),
    Offer.CUSTOM: lambda form: _is_view(form) if form.shape_version else form.media != PROTOBUF,
    Offer.DISCOVERY_ROOT: lambda form: form[1:3] in (("", ""), (AGGREGATED, "apidiscovery.k8s.io/v2")),
    Offer.DISCOVERY_ROOT_WITH_BETA: lambda form: (
        _ALLOWS[Offer.DISCOVERY_ROOT](form) or form[1:3] == (AGGREGATED, "apidiscovery.k8s.io/v2beta1")
    ),
    Offer.UNSHAPED: lambda form: not form.shape_version,
    Offer.ONLY_JSON: lambda form: form.media == JSON,
}


def content_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def decode_body(request: Request, schema: Schema, repeated: list[str]) -> Awaitable[Any]:
    return decode_off_the_loop(decode, request.body, content_type(request), schema, repeated)


def decode(body: bytes, media: str, schema: Schema, repeated: list[str]) -> Any:
    """Adds the paths of keys that are given twice to `repeated`. Raises ApiError."""
    media = media or JSON
    # Only a built-in type has a name, and field numbers.
    accepted = MEDIA_TYPES if schema.name else (JSON, YAML)
    if media not in accepted:
        raise errors.unsupported_media_type(
            f"the body of the request was in an unknown format - accepted media types include: {', '.join(accepted)}"
        )
    try:
        if media == JSON:
            return json.decode(body, repeated)
        if media == YAML:
            return yaml.decode(body, repeated)
        return protobuf.decode(body, schema)
    except TooManyValuesError as error:
        raise errors.too_large(str(error)) from None
    except DecodeError as error:
        raise errors.bad_request(f"the body cannot be decoded: {error}") from None


def accepted_types(header: str) -> list[tuple[str, dict[str, str]]]:
    """An Accept header's media types with their parameters, best first."""
    if len(header) > LONGEST_ACCEPT:
        raise errors.not_acceptable(f"an Accept header may have at most {LONGEST_ACCEPT} bytes")
    clauses: list[tuple[float, int, int, str, dict[str, str]]] = []
    for clause in (header or "*/*").split(","):
        media, *parts = (part.strip() for part in clause.split(";"))
        parameters = {key.strip(): value.strip() for key, _, value in (part.partition("=") for part in parts)}
        try:
            quality = float(parameters.get("q", 1))
        except ValueError:
            quality = 0
        clauses.append((-quality, media.count("*"), len(clauses), media, parameters))
    return [(media, parameters) for *_, media, parameters in sorted(clauses)]


def negotiate(request: Request, offer: Offer) -> Format:
    """The first format in the Accept header that is on offer. Raises a 406 if there is none."""
    form: Format | None = request.head.formats.get(offer)
    if form and "pretty" not in request.query:
        return form
    header = request.headers.get("accept", "")
    form = _negotiate(header, offer) if len(header) < _LONGEST_REMEMBERED else _negotiate.__wrapped__(header, offer)
    if "pretty" in request.query:
        return form._replace(pretty=True) if request.query["pretty"].lower() in ("1", "t", "true") else form
    if request.headers.get("user-agent", "").startswith(_HUMAN_AGENTS):
        form = form._replace(pretty=True)
    request.head.formats[offer] = form
    return form


@lru_cache(maxsize=128)
def _negotiate(header: str, offer: Offer) -> Format:
    clauses = accepted_types(header)
    offered = (JSON,) if offer is Offer.ONLY_JSON else MEDIA_TYPES
    refusal = f"only the following media types are accepted: {', '.join(offered)}"
    # Upstream's router looks first, and knows no wildcard but the full one. Custom resources bypass it.
    if offer is not Offer.CUSTOM and not any(media in (*offered, "*/*") for media, _ in clauses):
        raise errors.not_acceptable(refusal, {})
    for media, parameters in clauses:
        media = JSON if media in ("*/*", "application/*") else media
        shape, group, version = (parameters.get(key, "") for key in ("as", "g", "v"))
        shape_version = f"{group}/{version}" if shape or group or version else ""
        form = Format(media, shape, shape_version, parameters.get("pretty") == "1")
        if media in offered and parameters.get("stream", "") in ("", "watch") and _ALLOWS[offer](form):
            # The commonest format can then be told by its identity.
            return PLAIN_JSON if form == PLAIN_JSON else form
    raise errors.not_acceptable(refusal)
