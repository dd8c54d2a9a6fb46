"""The flags for authentication. They have kube-apiserver's names."""

import argparse
from typing import Any

from apiserver.cli.flags.values import absolute_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("authentication").add_argument
    file: dict[str, Any] = {"type": absolute_path, "metavar": "FILE"}
    add("--tls-cert-file", **file, help="the server's certificate, followed by its issuers (default: a new one)")
    add("--tls-private-key-file", **file, help="that certificate's key")
    add("--client-ca-file", **file, help="more CAs whose client certificates are accepted")
    add("--token-auth-file", **file, help='static tokens, as lines of TOKEN,USER,UID,"GROUP,GROUP"')
    add("--enable-bootstrap-token-auth", action="store_true", help="accepts the bootstrap tokens in kube-system")
    add("--authentication-config", **file, help="an AuthenticationConfiguration, for the JWTs of other issuers")
    add(
        "--anonymous-auth",
        choices=["true", "false"],
        help="whether RBAC decides on callers without credentials (default: they get health and /version only)",
    )
    add("--service-account-signing-key-file", **file, help="the RSA or ECDSA key that signs tokens")
    add("--service-account-key-file", **file, action="append", help="further keys that verify tokens; repeatable")
    add(
        "--service-account-issuer",
        metavar="URL",
        action="append",
        help="the first is named in new tokens, all are accepted; repeatable",
    )
    add("--api-audiences", metavar="AUDIENCE,...", help="the audiences of the API itself (default: the issuers)")


def settings(options: argparse.Namespace) -> dict[str, Any]:
    given = {
        "tls_cert_file": options.tls_cert_file,
        "tls_private_key_file": options.tls_private_key_file,
        "client_ca_file": options.client_ca_file,
        "token_auth_file": options.token_auth_file,
        "bootstrap_token_auth": options.enable_bootstrap_token_auth,
        "authentication_config": options.authentication_config,
        "anonymous_auth": options.anonymous_auth == "true" if options.anonymous_auth else None,
        "service_account_signing_key_file": options.service_account_signing_key_file,
        "service_account_key_files": tuple(options.service_account_key_file or ()),
        "api_audiences": tuple(options.api_audiences.split(",")) if options.api_audiences else (),
    }
    if options.service_account_issuer:
        given["service_account_issuers"] = tuple(options.service_account_issuer)
    return given
