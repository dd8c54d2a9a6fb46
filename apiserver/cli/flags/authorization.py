"""The flags for authorization. They have kube-apiserver's names."""

import argparse
from typing import Any

from apiserver.cli.flags.values import absolute_path
from apiserver.config import AUTHORIZATION_MODES, AuthorizationWebhookConfig, Config, StartupError
from apiserver.meta.durations import SECOND, go_duration_nanos


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("authorization").add_argument
    file: dict[str, Any] = {"type": absolute_path, "metavar": "FILE"}
    ttl: dict[str, Any] = {"type": _duration, "metavar": "DURATION"}
    add(
        "--authorization-mode",
        metavar="MODE,...",
        help=f"of {', '.join(AUTHORIZATION_MODES)}, in the order in which they are asked (default: Node,RBAC)",
    )
    add("--authorization-config", **file, help="an AuthorizationConfiguration, in place of the other flags here")
    add("--authorization-webhook-config-file", **file, help="the kubeconfig of the authorization webhook")
    add(
        "--authorization-webhook-version",
        choices=["v1", "v1beta1"],
        help="the version of its SubjectAccessReviews (default: v1beta1)",
    )
    add(
        "--authorization-webhook-cache-authorized-ttl", **ttl, help="how long an allowed answer is cached (default: 5m)"
    )
    add(
        "--authorization-webhook-cache-unauthorized-ttl",
        **ttl,
        help="how long any other answer is cached (default: 30s)",
    )


def settings(options: argparse.Namespace) -> dict[str, Any]:
    if options.authorization_config:
        flags = [name for name in vars(options) if name.startswith(("authorization_mode", "authorization_webhook_"))]
        if given := next((name for name in flags if getattr(options, name)), None):
            raise StartupError(f"--authorization-config cannot go with --{given.replace('_', '-')}")
        return {"authorization_config": options.authorization_config}
    modes = _modes(options.authorization_mode) if options.authorization_mode else Config.authorization_modes
    if "Webhook" not in modes:
        if options.authorization_webhook_config_file:
            raise StartupError("--authorization-webhook-config-file needs Webhook in --authorization-mode")
        return {"authorization_modes": modes}
    if not options.authorization_webhook_config_file:
        raise StartupError("the authorization mode Webhook needs --authorization-webhook-config-file")
    webhook = AuthorizationWebhookConfig(
        kubeconfig=options.authorization_webhook_config_file,
        version=options.authorization_webhook_version or "v1beta1",
        authorized_seconds=go_duration_nanos(options.authorization_webhook_cache_authorized_ttl or "5m") / SECOND,
        unauthorized_seconds=go_duration_nanos(options.authorization_webhook_cache_unauthorized_ttl or "30s") / SECOND,
    )
    return {"authorization_modes": modes, "authorization_webhook": webhook}


def _modes(text: str) -> tuple[str, ...]:
    modes = tuple(mode.strip() for mode in text.split(","))
    for mode in modes:
        if mode not in AUTHORIZATION_MODES:
            raise StartupError(f"--authorization-mode: {mode!r} is not one of {', '.join(AUTHORIZATION_MODES)}")
        if modes.count(mode) > 1:
            raise StartupError(f"--authorization-mode names {mode} twice")
    return modes


def _duration(text: str) -> str:
    try:
        go_duration_nanos(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 30s") from None
    return text
