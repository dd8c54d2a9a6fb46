"""Reads and validates the file of `--authentication-config`."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import msgspec
from cryptography import x509

from apiserver.auth.configuration_files import Strict, read_strictly
from apiserver.cel import CompileError
from apiserver.cel.parser import parse
from apiserver.cel.programs import Environment, Program
from apiserver.cel.shapes import UNKNOWN, Shape
from apiserver.cel.tree import walk
from apiserver.config import StartupError
from apiserver.meta import names

# Only those with public keys. With HS256, whoever can verify a token can also make one.
ALGORITHMS = tuple(f"{family}{bits}" for family in ("RS", "ES", "PS") for bits in (256, 384, 512))
_RESERVED_DOMAINS = (".k8s.io", ".kubernetes.io")


class Issuer(Strict, frozen=True):
    url: str
    audiences: tuple[str, ...]
    discovery_url: str = msgspec.field(default="", name="discoveryURL")
    certificate_authority: str = ""
    audience_match_policy: Literal["", "MatchAny"] = ""


class ClaimRule(Strict, frozen=True):
    claim: str = ""
    required_value: str = ""
    expression: str = ""
    message: str = ""


class UserRule(Strict, frozen=True):
    expression: str
    message: str = ""


class Mapping(Strict, frozen=True):
    claim: str = ""
    prefix: str | None = None
    expression: str = ""


class ExtraMapping(Strict, frozen=True):
    key: str
    value_expression: str


class ClaimMappings(Strict, frozen=True):
    username: Mapping
    groups: Mapping = Mapping()
    uid: Mapping = Mapping()
    extra: tuple[ExtraMapping, ...] = ()


class JwtAuthenticator(Strict, frozen=True):
    issuer: Issuer
    claim_mappings: ClaimMappings
    claim_validation_rules: tuple[ClaimRule, ...] = ()
    user_validation_rules: tuple[UserRule, ...] = ()


class AnonymousCondition(Strict, frozen=True):
    path: str


class Anonymous(Strict, frozen=True):
    enabled: bool = False
    conditions: tuple[AnonymousCondition, ...] = ()


class AuthenticationConfiguration(Strict, frozen=True):
    api_version: Literal[
        "apiserver.config.k8s.io/v1", "apiserver.config.k8s.io/v1beta1", "apiserver.config.k8s.io/v1alpha1"
    ]
    kind: Literal["AuthenticationConfiguration"]
    jwt: tuple[JwtAuthenticator, ...] = ()
    anonymous: Anonymous | None = None


def read_configuration(path: Path, own_issuers: Sequence[str]) -> AuthenticationConfiguration:
    """Raises StartupError."""
    configuration = read_strictly(path, AuthenticationConfiguration)
    taken = set(own_issuers)
    for index, authenticator in enumerate(configuration.jwt):
        if authenticator.issuer.url in taken:
            raise StartupError(f"{path}: jwt[{index}].issuer.url is that of another issuer")
        taken.add(authenticator.issuer.url)
        for problem in problems_of(authenticator):
            raise StartupError(f"{path}: jwt[{index}].{problem}")
    if configuration.anonymous and configuration.anonymous.conditions and not configuration.anonymous.enabled:
        raise StartupError(f"{path}: anonymous.conditions needs anonymous.enabled")
    return configuration


@lru_cache(maxsize=1024)
def program(source: str, variable: str) -> Program:
    """`variable` is "claims" or "user". Raises CompileError."""
    return _environment(variable).compile(source)


@cache
def _environment(variable: str) -> Environment:
    if variable == "claims":
        return Environment({"claims": Shape("map", items=UNKNOWN)})
    text = Shape("string")
    texts = Shape("list", items=text)
    fields = {"username": text, "uid": text, "groups": texts, "extra": Shape("map", items=texts)}
    return Environment({"user": Shape("object", fields={name: (name, shape) for name, shape in fields.items()})})


def problems_of(authenticator: JwtAuthenticator) -> Iterator[str]:
    yield from _issuer_problems(authenticator.issuer)
    for index, rule in enumerate(authenticator.claim_validation_rules):
        path = f"claimValidationRules[{index}]"
        if bool(rule.claim) == bool(rule.expression) or (rule.expression and rule.required_value):
            yield f"{path} needs either claim with requiredValue, or expression"
        yield from _expression_problems(path, rule.expression, "claims", "bool")
    yield from _mapping_problems(authenticator.claim_mappings)
    for index, user_rule in enumerate(authenticator.user_validation_rules):
        yield from _expression_problems(f"userValidationRules[{index}]", user_rule.expression or " ", "user", "bool")
    mappings = authenticator.claim_mappings
    sources = [mappings.username.expression, *(extra.value_expression for extra in mappings.extra)]
    sources += [rule.expression for rule in authenticator.claim_validation_rules]
    if _mentions(sources[0], "email") and not any(_mentions(source, "email_verified") for source in sources):
        yield "claimMappings.username uses claims.email, so some expression must use claims.email_verified"


def _issuer_problems(issuer: Issuer) -> Iterator[str]:
    for field, url in {"url": issuer.url, "discoveryURL": issuer.discovery_url or issuer.url}.items():
        if not _is_plain_https(url):
            yield f"issuer.{field} must be an https URL with no user, query or fragment"
    if not issuer.audiences or not all(issuer.audiences):
        yield "issuer.audiences needs at least one audience, and none may be empty"
    if len(issuer.audiences) > 1 and not issuer.audience_match_policy:
        yield "issuer.audienceMatchPolicy must be MatchAny for several audiences"
    if issuer.certificate_authority:
        try:
            x509.load_pem_x509_certificates(issuer.certificate_authority.encode())
        except ValueError:
            yield "issuer.certificateAuthority holds no PEM certificate"


def _is_plain_https(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme == "https" and bool(parts.hostname) and not (parts.username or parts.query or parts.fragment)


def _mapping_problems(mappings: ClaimMappings) -> Iterator[str]:
    if not mappings.username.claim and not mappings.username.expression:
        yield "claimMappings.username needs claim or expression"
    for field, mapping in {"username": mappings.username, "groups": mappings.groups, "uid": mappings.uid}.items():
        path = f"claimMappings.{field}"
        needs_prefix = bool(mapping.claim) and field != "uid"
        if mapping.claim and mapping.expression:
            yield f"{path} cannot have both claim and expression"
        if needs_prefix and mapping.prefix is None:
            yield f'{path}.prefix is required with claim, though it may be ""'
        if not needs_prefix and mapping.prefix is not None:
            yield f"{path}.prefix is not allowed here"
        yield from _expression_problems(path, mapping.expression, "claims")
    keys = set()
    for index, extra in enumerate(mappings.extra):
        path = f"claimMappings.extra[{index}]"
        domain, _, name = extra.key.partition("/")
        if names.dns_subdomain(domain) or not name or extra.key != extra.key.lower() or extra.key in keys:
            yield f"{path}.key must be a path under a domain, in lower case, and given once"
        if f".{domain}".endswith(_RESERVED_DOMAINS):
            yield f"{path}.key is under a domain that Kubernetes reserves"
        keys.add(extra.key)
        yield from _expression_problems(path, extra.value_expression or " ", "claims")


def _expression_problems(path: str, source: str, variable: str, *types: str) -> Iterator[str]:
    try:
        if source:
            program(source, variable).vet(*types)
    except CompileError as error:
        yield f"{path}: {error}"


def _mentions(source: str, claim: str) -> bool:
    return bool(source) and any(claim in (node.name, node.value) for node in walk(parse(source)))
