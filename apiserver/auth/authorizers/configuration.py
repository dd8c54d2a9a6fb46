"""Reads `--authorization-config`, or builds the same configuration from the flags.

The rules follow `ValidateAuthorizationConfiguration` in k8s.io/apiserver's pkg/apis/apiserver/validation.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from apiserver.auth.authorizers.reviews import condition_program
from apiserver.auth.configuration_files import Strict, read_strictly
from apiserver.cel import CompileError
from apiserver.config import AUTHORIZATION_MODES, Config, StartupError
from apiserver.meta import names
from apiserver.meta.durations import SECOND, go_duration_nanos

_LONGEST_TIMEOUT_SECONDS = 30
_MOST_CONDITIONS = 64


class ConnectionInfo(Strict, frozen=True):
    # kube-apiserver too refuses InClusterConfig, which is for extension servers.
    type: Literal["KubeConfigFile"]
    kube_config_file: str


class MatchCondition(Strict, frozen=True):
    expression: str


class Webhook(Strict, frozen=True):
    timeout: str
    subject_access_review_version: Literal["v1", "v1beta1"]
    failure_policy: Literal["NoOpinion", "Deny"]
    connection_info: ConnectionInfo
    authorized_ttl: str = msgspec.field(default="0", name="authorizedTTL")
    unauthorized_ttl: str = msgspec.field(default="0", name="unauthorizedTTL")
    cache_authorized_requests: bool = True
    cache_unauthorized_requests: bool = True
    match_condition_subject_access_review_version: Literal["", "v1"] = ""
    match_conditions: tuple[MatchCondition, ...] = ()

    @property
    def timeout_seconds(self) -> float:
        return _seconds(self.timeout)

    def seconds_remembered(self, *, allowed: bool) -> float:
        """A TTL of zero stands for the default. Only the other two fields turn the cache off."""
        if allowed:
            return (_seconds(self.authorized_ttl) or 300) if self.cache_authorized_requests else 0
        return (_seconds(self.unauthorized_ttl) or 30) if self.cache_unauthorized_requests else 0


class Authorizer(Strict, frozen=True):
    type: str
    name: str
    webhook: Webhook | None = None


class _Configuration(Strict, frozen=True):
    api_version: Literal[
        "apiserver.config.k8s.io/v1", "apiserver.config.k8s.io/v1beta1", "apiserver.config.k8s.io/v1alpha1"
    ]
    kind: Literal["AuthorizationConfiguration"]
    authorizers: tuple[Authorizer, ...]


def authorizers_of(config: Config) -> tuple[Authorizer, ...]:
    """Raises StartupError."""
    if config.authorization_config:
        return _read(config.authorization_config)
    flags = config.authorization_webhook
    assert flags
    webhook = Webhook(
        timeout=f"{_LONGEST_TIMEOUT_SECONDS}s",
        subject_access_review_version=flags.version,
        failure_policy="NoOpinion",
        connection_info=ConnectionInfo("KubeConfigFile", str(flags.kubeconfig)),
        authorized_ttl=f"{flags.authorized_seconds:f}s",
        unauthorized_ttl=f"{flags.unauthorized_seconds:f}s",
        cache_authorized_requests=flags.authorized_seconds > 0,
        cache_unauthorized_requests=flags.unauthorized_seconds > 0,
    )
    return tuple(
        Authorizer(mode, mode.lower(), webhook if mode == "Webhook" else None) for mode in config.authorization_modes
    )


def _read(path: Path) -> tuple[Authorizer, ...]:
    authorizers = read_strictly(path, _Configuration).authorizers
    if not authorizers:
        raise StartupError(f"{path}: authorizers needs at least one entry")
    for index, authorizer in enumerate(authorizers):
        for problem in _problems(authorizer, authorizers[:index]):
            raise StartupError(f"{path}: authorizers[{index}].{problem}")
    return authorizers


def _problems(authorizer: Authorizer, earlier: tuple[Authorizer, ...]) -> Iterator[str]:
    if authorizer.type not in AUTHORIZATION_MODES:
        yield f"type must be one of {', '.join(AUTHORIZATION_MODES)}, not {authorizer.type!r}"
    if authorizer.type != "Webhook" and any(each.type == authorizer.type for each in earlier):
        yield "type is given twice, which only Webhook may be"
    if names.dns_subdomain(authorizer.name) or any(each.name == authorizer.name for each in earlier):
        yield "name must be a DNS subdomain, and given once"
    if (authorizer.type == "Webhook") != bool(authorizer.webhook):
        yield "webhook is required with the type Webhook, and allowed with no other"
    if authorizer.webhook:
        yield from (f"webhook.{problem}" for problem in _webhook_problems(authorizer.webhook))


def _webhook_problems(webhook: Webhook) -> Iterator[str]:
    durations = {
        "timeout": webhook.timeout,
        "authorizedTTL": webhook.authorized_ttl,
        "unauthorizedTTL": webhook.unauthorized_ttl,
    }
    for field, text in durations.items():
        try:
            if _seconds(text) < 0:
                yield f"{field} must not be negative"
        except ValueError:
            yield f"{field} must be a duration such as 30s, not {text!r}"
            return
    if not 0 < webhook.timeout_seconds <= _LONGEST_TIMEOUT_SECONDS:
        yield f"timeout must be over 0s, and at most {_LONGEST_TIMEOUT_SECONDS}s"
    if not Path(webhook.connection_info.kube_config_file).is_absolute():
        yield "connectionInfo.kubeConfigFile must be an absolute path"
    expressions = [condition.expression for condition in webhook.match_conditions]
    if expressions and not webhook.match_condition_subject_access_review_version:
        yield "matchConditionSubjectAccessReviewVersion is required with matchConditions"
    if len(expressions) > _MOST_CONDITIONS or len(set(expressions)) < len(expressions):
        yield f"matchConditions may have at most {_MOST_CONDITIONS} expressions, and none twice"
    for index, expression in enumerate(expressions):
        try:
            condition_program(expression).vet("bool")
        except CompileError as error:
            yield f"matchConditions[{index}].expression: {error}"


def _seconds(text: str) -> float:
    return go_duration_nanos(text) / SECOND
