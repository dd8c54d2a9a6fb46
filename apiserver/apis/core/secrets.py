"""Secrets. No message made here quotes a value."""

import base64
from collections.abc import Iterable
from functools import partial

import msgspec
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from apiserver.apis.core.configmaps import LARGEST_DATA, frozen_if_immutable, frozen_if_immutable_and_empty
from apiserver.meta import Object, names
from apiserver.meta.checks import at, entries, fields, immutable
from apiserver.meta.problems import Problems, invalid, missing, too_long
from apiserver.meta.well_known import SERVICE_ACCOUNT_NAME_ANNOTATION
from apiserver.registry.strategy import Strategy, text_at
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

_REGISTRY_KEYS = {"kubernetes.io/dockercfg": ".dockercfg", "kubernetes.io/dockerconfigjson": ".dockerconfigjson"}
_TLS = "kubernetes.io/tls"
_TLS_KEYS = ("tls.crt", "tls.key")
_LOGIN_KEYS = ("username", "password")


def _fits(data: dict[str, str]) -> Problems:
    if sum(len(value) // 4 * 3 - value[-2:].count("=") for value in data.values()) > LARGEST_DATA:
        yield too_long("", LARGEST_DATA)


def _is_json_object(encoded: str) -> bool:
    try:
        msgspec.json.decode(base64.b64decode(encoded).decode(errors="replace"), type=dict[str, msgspec.Raw] | None)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _has_what_its_type_needs(secret: Object) -> Problems:
    data = secret.get("data", {})
    match secret["type"]:
        case "kubernetes.io/service-account-token" if not at(
            secret, "metadata", "annotations", SERVICE_ACCOUNT_NAME_ANNOTATION
        ):
            yield missing(f"metadata.annotations[{SERVICE_ACCOUNT_NAME_ANNOTATION}]")
        case "kubernetes.io/basic-auth" if data.keys().isdisjoint(_LOGIN_KEYS):
            yield from (missing(f"data[{key}]") for key in _LOGIN_KEYS)
        case "kubernetes.io/ssh-auth" if not data.get("ssh-privatekey"):
            yield missing("data[ssh-privatekey]")
        case "kubernetes.io/tls":
            yield from (missing(f"data[{key}]") for key in _TLS_KEYS if key not in data)
        case other if key := _REGISTRY_KEYS.get(other):
            if key not in data:
                yield missing(f"data[{key}]")
            elif not _is_json_object(data[key]):
                yield invalid(f"data[{key}]", "<secret contents redacted>", "must be a JSON object")


def _key_pair_warnings(certificate: bytes, key: bytes) -> Iterable[str]:
    unreadable = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)
    try:
        public = x509.load_pem_x509_certificate(certificate).public_key()
    except unreadable:
        return ["tls: tls.crt holds no PEM certificate"]
    try:
        # The key is only compared, and testing an RSA key's primes would hold up the server for 50 ms or more.
        private = load_pem_private_key(key, None, unsafe_skip_rsa_key_validation=True)
    except unreadable:
        return ["tls: tls.key holds no unencrypted PEM private key"]
    return () if private.public_key() == public else ["tls: private key does not match public key"]


_SECRET = fields(_has_what_its_type_needs, fields(data=_fits), data=entries(key=names.config_key))
_FIXED = immutable("type")


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_FIXED(obj, old), *frozen_if_immutable(obj, old, "data"), *_SECRET(obj)]


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    if obj["type"] != _TLS:
        return ()
    return _key_pair_warnings(*(base64.b64decode(obj["data"][key]) for key in _TLS_KEYS))


class Secrets(Strategy):
    selectable_fields = {"type": text_at("type")}
    table = Table(NAME, Column("Type", value_at("type")), Column("Data", lambda obj, _: len(obj.get("data", ()))), AGE)
    validation = Validation(
        _SECRET, _validate_update, warnings=_warnings, check_empty_field=partial(frozen_if_immutable_and_empty, "data")
    )

    def default(self, obj: Object) -> None:
        obj.setdefault("type", "Opaque")
        data = {key: value or "" for key, value in obj.get("data", {}).items()}
        data |= {key: base64.b64encode(text.encode()).decode() for key, text in obj.pop("stringData", {}).items()}
        if data:
            obj["data"] = data


STRATEGY = Secrets
