"""Media types: which one a body is in, and in which one and what shape to answer."""

from functools import lru_cache
from typing import Any, NamedTuple

from apiserver.catalog.schema import Schema
from apiserver.codec import DecodeError, json
from apiserver.http.messages import JSON, Request
from apiserver.meta import errors

YAML = "application/yaml"
PROTOBUF = "application/vnd.kubernetes.protobuf"
MEDIA_TYPES = (JSON, YAML)
TABLE, METADATA, METADATA_LIST = "Table", "PartialObjectMetadata", "PartialObjectMetadataList"


class Format(NamedTuple):
    media: str = JSON
    # "" for the object as it is, or else the kind of meta.k8s.io to show it as, and that kind's version.
    shape: str = ""
    shape_version: str = ""


def content_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def decode_body(request: Request, schema: Schema, repeated: list[str]) -> Any:
    media = content_type(request) or JSON
    try:
        if media == JSON:
            return json.decode(request.body, repeated)
        if media == YAML:
            from apiserver.codec import yaml

            return yaml.decode(request.body, repeated)
        if media == PROTOBUF and schema.name:
            from apiserver.codec import protobuf

            return protobuf.decode(request.body, schema)
    except DecodeError as error:
        raise errors.bad_request(f"the body cannot be decoded: {error}") from None
    accepted = ", ".join(MEDIA_TYPES)
    raise errors.unsupported_media_type(
        f"the body of the request was in an unknown format - accepted media types include: {accepted}"
    )


def accepted_types(header: str) -> list[tuple[str, dict[str, str]]]:
    """An Accept header's media types with their parameters, best first."""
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


def negotiate(request: Request) -> Format:
    header = request.headers.get("accept", "")
    return _negotiate(header) if len(header) < 512 else _negotiate.__wrapped__(header)


@lru_cache(maxsize=64)
def _negotiate(header: str) -> Format:
    media_known = False
    for media, parameters in accepted_types(header):
        media = JSON if media in ("*/*", "application/*") else media
        if media not in MEDIA_TYPES:
            continue
        media_known = True
        shape, group, version = (parameters.get(key, "") for key in ("as", "g", "v"))
        if not (shape or group or version):
            return Format(media)
        if shape in (TABLE, METADATA, METADATA_LIST) and group == "meta.k8s.io" and version in ("v1", "v1beta1"):
            return Format(media, shape, f"{group}/{version}")
    message = f"only the following media types are accepted: {', '.join(MEDIA_TYPES)}"
    raise errors.not_acceptable(message, None if media_known else {})
