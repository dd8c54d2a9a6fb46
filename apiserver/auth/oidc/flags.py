"""The --oidc-* flags as an AuthenticationConfiguration. Follows Kubernetes' pkg/kubeapiserver/options."""

from collections.abc import Sequence

from apiserver.auth.oidc.configuration import (
    ALGORITHMS,
    AuthenticationConfiguration,
    ClaimMappings,
    ClaimRule,
    Issuer,
    JwtAuthenticator,
    Mapping,
    problems_of,
)
from apiserver.config import OidcConfig, StartupError
from apiserver.files import read_pem


def configuration_of(flags: OidcConfig, own_issuers: Sequence[str]) -> AuthenticationConfiguration:
    """Raises StartupError."""
    for algorithm in flags.signing_algorithms:
        if algorithm not in ALGORITHMS:
            raise StartupError(f"--oidc-signing-algs: {algorithm!r} is not one of {', '.join(ALGORITHMS)}")
    if flags.issuer_url in own_issuers:
        raise StartupError("--oidc-issuer-url is the issuer of the service accounts' tokens")
    authority = read_pem(flags.ca_file).decode("ascii", "ignore") if flags.ca_file else ""
    authenticator = JwtAuthenticator(
        issuer=Issuer(flags.issuer_url, (flags.client_id,), certificate_authority=authority),
        claim_mappings=ClaimMappings(
            username=Mapping(flags.username_claim, _username_prefix(flags)),
            groups=Mapping(flags.groups_claim, flags.groups_prefix) if flags.groups_claim else Mapping(),
        ),
        claim_validation_rules=tuple(ClaimRule(claim, value) for claim, value in flags.required_claims.items()),
    )
    for problem in problems_of(authenticator):
        raise StartupError(f"the --oidc-* flags: {problem}")
    return AuthenticationConfiguration("apiserver.config.k8s.io/v1", "AuthenticationConfiguration", (authenticator,))


def _username_prefix(flags: OidcConfig) -> str:
    if flags.username_prefix == "-":
        return ""
    return flags.username_prefix or ("" if flags.username_claim == "email" else f"{flags.issuer_url}#")
