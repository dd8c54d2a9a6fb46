"""A real kube-apiserver on loopback, to compare ours with."""

import json
import ssl
import subprocess
from contextlib import ExitStack, contextmanager

import httpx
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.programs import free_ports, program
from tests.support.waiting import until

TOKEN = "admin"
AUTHORIZER_FLAGS = ("--authorization-mode", "--authorization-config")


@contextmanager
def child(command, log):
    """A process that ends with the block."""
    with log.open("ab") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            yield process
        finally:
            process.kill()


def write_signing_key(path):
    key = ec.generate_private_key(ec.SECP256R1())
    form = serialization.PrivateFormat.TraditionalOpenSSL
    path.write_bytes(key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()))


@contextmanager
def kube_apiserver(folder, *flags, etcd_url=None, stand_in=None):
    """Yields its kubeconfig. Like ours by default, it has no controllers and no ServiceAccount admission.

    `stand_in` is a command to run in its place, with the same flags.
    """
    client, peer, port = free_ports(3)
    url, key, authority = f"https://127.0.0.1:{port}", folder / "signing.key", folder / "certs/apiserver.crt"
    write_signing_key(key)
    (folder / "tokens.csv").write_text(f"{TOKEN},admin,admin,system:masters\n")
    with ExitStack() as stack:
        if not etcd_url:
            etcd_url = f"http://127.0.0.1:{client}"
            listening = [f"--listen-client-urls={etcd_url}", f"--listen-peer-urls=http://127.0.0.1:{peer}"]
            etcd = [program("etcd"), f"--data-dir={folder}/etcd", f"--advertise-client-urls={etcd_url}", *listening]
            stack.enter_context(child(etcd, folder / "etcd.log"))
        command = [
            *(stand_in or [program("kube-apiserver")]),
            f"--etcd-servers={etcd_url}",
            f"--cert-dir={authority.parent}",
            f"--secure-port={port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            *([] if stand_in else ["--endpoint-reconciler-type=none"]),
            f"--token-auth-file={folder}/tokens.csv",
            *([] if any(flag.startswith(AUTHORIZER_FLAGS) for flag in flags) else ["--authorization-mode=RBAC"]),
            "--service-cluster-ip-range=10.0.0.0/16",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--disable-admission-plugins=ServiceAccount",
            "--allow-privileged",
            *flags,
        ]
        server = stack.enter_context(child(command, folder / "kube-apiserver.log"))
        (folder / "kube-apiserver.pid").write_text(str(server.pid))

        def is_ready():
            assert server.poll() is None, (folder / "kube-apiserver.log").read_text()[-2000:]
            try:
                tls = ssl.create_default_context(cafile=authority)
                headers = {"Authorization": f"Bearer {TOKEN}"}
                return httpx.get(f"{url}/readyz", verify=tls, headers=headers, trust_env=False).is_success
            except (OSError, httpx.TransportError):
                return False

        until(is_ready, 120)
        kubeconfig = folder / "kubeconfig"
        entries = {
            "clusters": [{"name": "reference", "cluster": {"server": url, "certificate-authority": str(authority)}}],
            "users": [{"name": "admin", "user": {"token": TOKEN}}],
            "contexts": [{"name": "reference", "context": {"cluster": "reference", "user": "admin"}}],
        }
        kubeconfig.write_text(
            json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "reference", **entries})
        )
        yield kubeconfig
