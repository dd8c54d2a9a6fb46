"""Makes `load_incluster_config()` lead to a test's cluster.

A pod finds its token under /var/run/secrets, which a test cannot write. The generated clients keep that path in their
modules, so they are pointed to another folder.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

from apiserver.testing.environment import GENERATED_CLIENTS


@contextmanager
def as_in_a_pod(url: str, token: Path, authority: Path) -> Iterator[None]:
    """Only inside `environment.redirected`, whose end puts the variables back."""
    with ExitStack() as stack:
        for package in GENERATED_CLIENTS:
            try:
                module = import_module(f"{package}.config.incluster_config")
            except ImportError:
                continue
            stack.enter_context(patch.object(module, "SERVICE_TOKEN_FILENAME", str(token)))
            stack.enter_context(patch.object(module, "SERVICE_CERT_FILENAME", str(authority)))
        address = urlsplit(url)
        os.environ["KUBERNETES_SERVICE_HOST"] = address.hostname or ""
        os.environ["KUBERNETES_SERVICE_PORT"] = str(address.port)
        yield
