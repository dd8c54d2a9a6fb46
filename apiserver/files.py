"""Reads the files that users name in flags and settings. Each function raises StartupError, which names the file."""

import codecs
from json import detect_encoding
from pathlib import Path

from apiserver.config import StartupError


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise StartupError(f"cannot read {path}: {error.strerror}") from None


def read_pem(path: Path) -> bytes:
    """Certificates or keys, with LF line ends and without a byte order mark, which would hide the first PEM block."""
    return b"\n".join([*_read_without_byte_order_mark(path).splitlines(), b""])


def _read_without_byte_order_mark(path: Path) -> bytes:
    raw = read_file(path)
    # PowerShell's `>` writes UTF-16. Kubernetes and OpenSSL cannot read it either.
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise StartupError(f"{path} is in {detect_encoding(raw).upper()}; save the PEM file as ASCII or UTF-8")
    return raw.removeprefix(codecs.BOM_UTF8)


def check_pem(*paths: Path | None) -> None:
    """For files that OpenSSL opens itself. Its errors name neither the file nor the cause."""
    for path in filter(None, paths):
        raw = _read_without_byte_order_mark(path)
        if len(raw.splitlines()) > 1 and b"\n" not in raw:
            raise StartupError(f"the lines of {path} end with CR alone; save the PEM file with LF or CRLF")
