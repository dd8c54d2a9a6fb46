"""Tunes a process that is only a server. In a process of the user's, none of this would be proper."""

import gc
import os
from importlib import import_module

_AUTHORITIES = "SSL_CERT_FILE"
_KEPT_BYTES = 4 << 20


def begin() -> None:
    """Call it before the server is imported."""
    # Nothing made at start is garbage, so collecting then only costs time.
    gc.disable()
    _import_aiohttp()


def finish() -> None:
    gc.freeze()
    # A request's dicts are freed by their counts. Python's default would search them for cycles first.
    gc.set_threshold(10_000)
    gc.enable()
    _keep_freed_buffers()


def _keep_freed_buffers() -> None:
    """glibc would return a list's buffers to the kernel after each answer, and then fault their pages in again.

    It keeps up to twice the largest block that has been freed (mallopt(3), M_MMAP_THRESHOLD), so this frees one.
    """
    bytes(_KEPT_BYTES // 2)


def _import_aiohttp() -> None:
    """aiohttp parses the system's certificate authorities twice as it is imported, which is a seventh of the start.

    They go into its default TLS contexts, which the server never uses: each of its calls brings its own.
    """
    given = os.environ.get(_AUTHORITIES)
    os.environ[_AUTHORITIES] = os.devnull
    try:
        import_module("aiohttp")
    finally:
        if given is None:
            del os.environ[_AUTHORITIES]
        else:
            os.environ[_AUTHORITIES] = given
