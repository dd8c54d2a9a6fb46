"""Reads kubeconfigs, and writes the one with which clients reach a server."""

import base64
import os
import tempfile
from functools import partial
from pathlib import Path

import msgspec

from apiserver.codec import DecodeError, json, saved_files, yaml
from apiserver.config import StartupError
from apiserver.meta import Object

ENTRY_NAME = "apiserver"
_SECTIONS = ("clusters", "users", "contexts")


def signed_in_by_certificate(certificate_pem: bytes, key_pem: bytes) -> Object:
    return {
        "client-certificate-data": base64.b64encode(certificate_pem).decode(),
        "client-key-data": base64.b64encode(key_pem).decode(),
    }


def kubeconfig_for(url: str, authority_pem: bytes | None, user: Object, namespace: str = "default") -> Object:
    cluster = {"server": url}
    if authority_pem:
        cluster["certificate-authority-data"] = base64.b64encode(authority_pem).decode()
    context = {"cluster": ENTRY_NAME, "user": ENTRY_NAME, "namespace": namespace}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": ENTRY_NAME, "cluster": cluster}],
        "users": [{"name": ENTRY_NAME, "user": user}],
        "contexts": [{"name": ENTRY_NAME, "context": context}],
        "current-context": ENTRY_NAME,
    }


def read_kubeconfig(path: Path) -> Object:
    """Empty where there is no file. Raises StartupError for one that is not a kubeconfig."""
    try:
        raw = path.read_bytes()
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise StartupError(f"cannot read the kubeconfig {path}: {error.strerror}") from None
    try:
        documents = saved_files.documents(raw) or [{}]
    except DecodeError as error:
        raise StartupError(f"{path} is not a kubeconfig: {error}") from None
    found = documents[0]
    if len(documents) > 1 or not isinstance(found, dict) or found.get("kind", "Config") != "Config":
        raise StartupError(f"{path} is not a kubeconfig: it must be one document, of kind Config")
    for section in _SECTIONS:
        entries = found.get(section) or []
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise StartupError(f"{path} is not a kubeconfig: {section} must be a list of named entries")
    return found


def create_kubeconfig(path: Path, kubeconfig: Object) -> None:
    """For a new file in a folder that nobody else knows of yet."""
    with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
        file.write(_as_json(kubeconfig))


def _as_json(kubeconfig: Object) -> bytes:
    """JSON is YAML too, and it spares the start the import of a YAML library."""
    return msgspec.json.format(json.encode(kubeconfig)) + b"\n"


def write_kubeconfig(path: Path, ours: Object) -> None:
    """Replaces our entries and keeps all others. A reader sees the old file or the new, never a part."""
    path = path.resolve()
    existing = read_kubeconfig(path)
    merged = {**existing, **ours}
    for section in _SECTIONS:
        others = [entry for entry in existing.get(section) or [] if entry.get("name") != ENTRY_NAME]
        merged[section] = others + ours[section]
    content = _as_json(ours) if merged == ours else yaml.encode(merged)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
            draft.write(content)
            if existing:
                draft.flush()
                os.fsync(draft.fileno())
        os.replace(draft.name, path)
    except OSError as error:
        raise StartupError(f"cannot write the kubeconfig {path}: {error.strerror}") from None
