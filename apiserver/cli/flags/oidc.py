"""kube-apiserver's --oidc-* flags, for one issuer. `--authentication-config` is the more general way."""

import argparse
from typing import Any

from apiserver.cli.flags.values import absolute_path
from apiserver.config import OidcConfig, StartupError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("an OpenID Connect issuer").add_argument
    add("--oidc-issuer-url", metavar="URL", help="the issuer whose ID tokens are accepted")
    add("--oidc-client-id", metavar="ID", help="the audience that they must have")
    add("--oidc-ca-file", type=absolute_path, metavar="FILE", help="the issuer's CA (default: the system's)")
    add("--oidc-username-claim", metavar="CLAIM", help="(default: sub)")
    add("--oidc-username-prefix", metavar="TEXT", help="- for none (default: URL#, and none for the claim email)")
    add("--oidc-groups-claim", metavar="CLAIM", help="(default: no groups)")
    add("--oidc-groups-prefix", metavar="TEXT", help="goes before each group")
    add("--oidc-required-claim", action="append", metavar="CLAIM=VALUE", help="repeatable")
    add("--oidc-signing-algs", action="append", metavar="NAME,...", help="(default: RS256)")


def settings(options: argparse.Namespace) -> dict[str, Any]:
    if not any(value is not None for name, value in vars(options).items() if name.startswith("oidc_")):
        return {}
    if options.authentication_config:
        raise StartupError("--authentication-config cannot go with the --oidc-* flags")
    if not (options.oidc_issuer_url and options.oidc_client_id):
        raise StartupError("the --oidc-* flags need both --oidc-issuer-url and --oidc-client-id")
    required = [item.partition("=") for item in options.oidc_required_claim or ()]
    if not all(claim.strip() and equals for claim, equals, _ in required):
        raise StartupError("--oidc-required-claim must be of the form CLAIM=VALUE")
    oidc = OidcConfig(
        issuer_url=options.oidc_issuer_url,
        client_id=options.oidc_client_id,
        ca_file=options.oidc_ca_file,
        username_claim=options.oidc_username_claim or "sub",
        username_prefix=options.oidc_username_prefix or "",
        groups_claim=options.oidc_groups_claim or "",
        groups_prefix=options.oidc_groups_prefix or "",
        required_claims={claim.strip(): value.strip() for claim, _, value in required},
        signing_algorithms=tuple(",".join(options.oidc_signing_algs or ["RS256"]).split(",")),
    )
    return {"oidc": oidc}
