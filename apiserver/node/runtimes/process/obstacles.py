"""Why a machine does not let the sandbox make its namespaces, and what its user can do about that."""

import os
from contextlib import suppress
from pathlib import Path

NOT_INSTALLED = "bubblewrap (bwrap) is not installed"
# Docker's seccomp profile denies `unshare`, its AppArmor profile denies `mount`,
# and the kernel mounts no new /proc while Docker masks parts of the old one.
_IN_A_CONTAINER = (
    "This is a container, and Docker's defaults forbid namespaces in one: start it with "
    "--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
)
_CONTAINER_MARKS = (".dockerenv", "run/.containerenv", "run/secrets/kubernetes.io")
# A sysctl, the value that prevents the sandbox, a value that allows it, and the explanation for the user.
_SETTINGS = (
    (
        "kernel.apparmor_restrict_unprivileged_userns",
        "1",
        "0",
        # So a profile for bwrap alone is not enough: the first namespaces are made by Python.
        "AppArmor denies unprivileged programs the use of user namespaces, as it does by default since Ubuntu 24.04",
    ),
    ("kernel.unprivileged_userns_clone", "0", "1", "The kernel keeps user namespaces for root"),
    ("user.max_user_namespaces", "0", "15000", "The kernel allows no user namespaces"),
    ("user.max_net_namespaces", "0", "15000", "The kernel allows no network namespaces"),
)


def explain(failure: str, root: Path = Path("/")) -> str:
    """`failure` is what the attempt ended with. It seldom says more than "Operation not permitted"."""
    sentences = [f"bubblewrap or user namespaces do not work here ({failure})"]
    if any(os.path.exists(root / mark) for mark in _CONTAINER_MARKS):
        sentences.append(_IN_A_CONTAINER)
    for name, obstacle, remedy, meaning in _SETTINGS:
        with suppress(OSError):
            if (root / "proc/sys" / name.replace(".", "/")).read_text().strip() == obstacle:
                sentences.append(f"{meaning}: run `sudo sysctl -w {name}={remedy}` on the host")
    return ". ".join(sentences)
