"""Translates kube-apiserver's flags into those of `apiserver serve`. Each works, gives a warning, or is rejected."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from apiserver.cli.envtest import known_flags as known
from apiserver.config import StartupError

_BOOLEANS = {"true": "true", "t": "true", "1": "true", "false": "false", "f": "false", "0": "false"}


@dataclass
class Translation:
    arguments: list[str] = field(default_factory=list)
    # One line for each flag that has no effect.
    notes: list[str] = field(default_factory=list)
    enabled_plugins: set[str] = field(default_factory=set)
    disabled_plugins: set[str] = field(default_factory=set)


def translate(arguments: Sequence[str]) -> Translation:
    """Raises StartupError, which names the flag."""
    result = Translation()
    flags = parse(arguments)
    for name, value in flags:
        if name in known.RENAMED or name in known.SAME_NAME:
            # As in Go, an empty value is the same as none.
            result.arguments += [f"--{known.RENAMED.get(name, name)}={value}"] if value else []
        elif name in known.BOOLEANS:
            result.arguments.append(f"--{name}={_boolean(name, value)}")
        elif name in known.SWITCHES:
            result.arguments += [f"--{name}"] if _boolean(name, value) == "true" else []
        elif name == "emulated-version":
            result.arguments.append(f"--kubernetes-version={value.removeprefix('kube=')}")
        elif name == "enable-admission-plugins":
            result.enabled_plugins.update(_items(value))
        elif name == "disable-admission-plugins":
            result.disabled_plugins.update(_items(value))
        # The first two are used below. envtest passes the third to every server, so a note would be mere noise.
        elif name not in ("authorization-mode", "cert-dir", "etcd-servers"):
            result.notes += _notes_on(name, value)
    if modes := [mode for name, value in flags if name == "authorization-mode" for mode in _items(value)]:
        result.arguments.append(f"--authorization-mode={','.join(modes)}")
    _check_plugins(result)
    result.disabled_plugins |= {"NodeRestriction"} - result.enabled_plugins
    if "ServiceAccount" not in result.disabled_plugins:
        result.arguments.append("--service-account-admission")
    given = dict(flags)
    if "allow-privileged" not in given:
        result.notes.append("privileged containers are allowed here, though --allow-privileged is not given")
    if files := serving_certificate(given):
        result.arguments += [f"--tls-cert-file={files[0]}", f"--tls-private-key-file={files[1]}"]
    elif "cert-dir" in given and not given.get("tls-cert-file"):
        result.arguments.append(f"--cert-dir={given['cert-dir']}")
    return result


def parse(arguments: Sequence[str]) -> list[tuple[str, str]]:
    """Takes --NAME=VALUE, --NAME VALUE, and a bare --NAME for true. Raises StartupError."""
    flags: list[tuple[str, str]] = []
    awaits_value = False
    for argument in filter(None, arguments):
        if argument.startswith("-") and not (awaits_value and argument == "-"):
            name, equals, value = argument.lstrip("-").partition("=")
            flags.append((name.replace("_", "-"), value if equals else "true"))
            awaits_value = not equals
        elif awaits_value:
            flags[-1] = (flags[-1][0], argument)
            awaits_value = False
        else:
            raise StartupError(f"{argument!r} is not a flag")
    return flags


def serving_certificate(flags: dict[str, str]) -> tuple[Path, Path] | None:
    """The paths of the certificate and its key. envtest puts them into --cert-dir, under kube-apiserver's names."""
    if flags.get("tls-cert-file") and flags.get("tls-private-key-file"):
        return Path(flags["tls-cert-file"]), Path(flags["tls-private-key-file"])
    if flags.get("tls-cert-file") or "cert-dir" not in flags:
        return None
    certificate = Path(flags["cert-dir"], "apiserver.crt")
    return (certificate, certificate.with_suffix(".key")) if certificate.exists() else None


def _notes_on(name: str, value: str) -> list[str]:
    """For a flag that is not passed on. Raises StartupError if that could change what a test proves."""
    if name in known.FIXED:
        fixed = known.FIXED[name]
        if (_boolean(name, value) if fixed in ("true", "false") else value) != fixed:
            raise StartupError(f"--{name}={value} is not supported, only {fixed}")
        return []
    if name in known.UNSUPPORTED:
        if value:
            raise StartupError(f"--{name} is not supported, and a test could pass without it that fails with it")
        return []
    if reason := known.why_without_effect(name):
        return [f"--{name} has no effect: {reason}"]
    raise StartupError(f"--{name} is not a flag of kube-apiserver that this server knows")


def _check_plugins(result: Translation) -> None:
    for name in sorted(result.enabled_plugins | result.disabled_plugins):
        if name not in (*known.DEFAULT_PLUGINS, *known.OPTIONAL_PLUGINS, *known.UNSUPPORTED_PLUGINS):
            raise StartupError(f"the admission plugin {name} is unknown")
        if name in result.enabled_plugins and name in result.disabled_plugins:
            raise StartupError(f"the admission plugin {name} is both enabled and disabled")
        if name in result.enabled_plugins and name in known.UNSUPPORTED_PLUGINS:
            raise StartupError(f"--enable-admission-plugins: {name} is not supported")


def _items(value: str) -> list[str]:
    return [item.strip() for item in value.split(",") if item.strip()]


def _boolean(flag: str, text: str) -> str:
    if text.strip().lower() not in _BOOLEANS:
        raise StartupError(f"--{flag}: {text!r} is neither true nor false")
    return _BOOLEANS[text.strip().lower()]
