"""Reads the kubeconfig that says where an authorization webhook is, and how the server signs in there."""

import base64
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from apiserver.auth.keys import load_identity
from apiserver.auth.kubeconfig import read_kubeconfig
from apiserver.client.outbound import CallError, Destination, trusting
from apiserver.codec import DecodeError
from apiserver.codec.saved_files import as_text
from apiserver.config import StartupError
from apiserver.files import read_file, read_pem
from apiserver.meta import Object

_UNSUPPORTED = ("proxy-url", "exec", "auth-provider", "as")


def read_destination(path: Path) -> Destination:
    """Raises StartupError."""
    if not path.is_file():
        raise StartupError(f"cannot read the webhook's kubeconfig {path}: there is no such file")
    kubeconfig = read_kubeconfig(path)
    if not kubeconfig:
        raise StartupError(f"the webhook's kubeconfig {path} is empty")
    try:
        context = _entry(kubeconfig, "context", kubeconfig.get("current-context"))
        cluster = _entry(kubeconfig, "cluster", context.get("cluster"))
        user = _entry(kubeconfig, "user", context.get("user"))
        return _destination({**cluster, **user}, path.parent)
    except (ValueError, CallError, DecodeError) as error:
        raise StartupError(f"cannot use the webhook's kubeconfig {path}: {error}") from None


def _entry(kubeconfig: Object, kind: str, name: object) -> Object:
    """As in client-go, a file without contexts may have a cluster and a user that have no names."""
    for entry in kubeconfig.get(f"{kind}s") or ():
        if (entry.get("name") or "") == (name or "") and isinstance(entry.get(kind), dict):
            return dict(entry[kind])
    if name and kind != "user":
        raise ValueError(f"it has no {kind} named {name!r}")
    return {}


def _destination(settings: Object, folder: Path) -> Destination:
    """`settings` are the fields of the cluster and of the user. Raises ValueError and CallError."""
    for field in _UNSUPPORTED:
        if settings.get(field):
            raise ValueError(f"{field} is not supported")
    url = _text(settings, "server")
    if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
        raise ValueError(f"its current context must lead to a server with an http or https URL, not {url!r}")
    tls = trusting(base64.b64encode(_pem(settings, "certificate-authority", folder)).decode())
    if settings.get("insecure-skip-tls-verify") is True:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    if certificate := _pem(settings, "client-certificate", folder):
        try:
            load_identity(tls, _pem(settings, "client-key", folder) + b"\n" + certificate)
        except ssl.SSLError:
            raise ValueError("client-certificate and client-key are not a PEM certificate and its key") from None
    return Destination(url, tls, _text(settings, "tls-server-name") or None, _authorization(settings, folder))


def _authorization(settings: Object, folder: Path) -> dict[str, str]:
    token = _text(settings, "token")
    if token_file := _text(settings, "tokenFile"):
        token = as_text(read_file(folder / token_file)).strip()
    if not token.isprintable():
        raise ValueError("its token has a character that cannot be sent in a header")
    if token:
        return {"Authorization": f"Bearer {token}"}
    if username := _text(settings, "username"):
        pair = f"{username}:{_text(settings, 'password')}"
        return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
    return {}


def _pem(settings: Object, field: str, folder: Path) -> bytes:
    """Given in the file, or by a path that starts from the file's folder."""
    if data := _text(settings, f"{field}-data"):
        return base64.b64decode(data)
    return read_pem(folder / name) if (name := _text(settings, field)) else b""


def _text(settings: Object, field: str) -> str:
    value = settings.get(field) or ""
    if not isinstance(value, str):
        raise ValueError(f"{field} must be a string")
    return value
