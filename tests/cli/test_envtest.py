import os
import ssl
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from apiserver.cli.envtest.flags import translate
from apiserver.config import StartupError
from tests.support.certificates import write_certificates
from tests.support.objects import configmap, pod
from tests.support.programs import free_ports
from tests.support.serving import served
from tests.support.waiting import until

DEFAULT = "/api/v1/namespaces/default"


def write_assets(folder, **variables):
    command = [sys.executable, "-m", "apiserver", "envtest", folder]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **variables})


@contextmanager
def started(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_the_folder_can_be_written_again_and_links_kubectl(tmp_path):
    kubectl = tmp_path / "kubectl"
    kubectl.touch(mode=0o755)
    folder = tmp_path / "a folder's name"
    for _ in range(2):
        assert write_assets(folder, PATH=str(tmp_path)).stdout == f"{folder}\n"
    assert sorted(os.listdir(folder)) == ["etcd", "kube-apiserver", "kubectl"]
    assert (folder / "kubectl").resolve() == kubectl
    refused = subprocess.run([folder / "kube-apiserver", "--oidc-client-id=a"], capture_output=True, text=True)
    assert (refused.returncode, refused.stderr) == (1, "kube-apiserver: --oidc-client-id is not supported\n")


def test_real_programs_are_not_overwritten(tmp_path):
    (tmp_path / "etcd").write_bytes(b"\x7fELF")
    assert "is another program" in write_assets(tmp_path).stderr
    assert os.listdir(tmp_path) == ["etcd"]


def test_etcd_answers_only_the_health_check(tmp_path):
    write_assets(tmp_path)
    url = f"http://127.0.0.1:{free_ports(1)[0]}"

    def status_of(path):
        try:
            return httpx.get(url + path, trust_env=False).status_code
        except httpx.TransportError:
            return None

    with started(tmp_path / "etcd", f"--listen-client-urls={url}"):
        assert until(lambda: status_of("/health")) == 200
        assert until(lambda: status_of("/version")) == 501


def test_flags_that_change_nothing_are_accepted():
    translation = translate(
        [
            "--secure-port",
            "6000",
            "",
            "--allow-privileged",
            "--authorization-mode=RBAC",
            "--authorization-mode=Node",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--feature-gates=WatchList=true, ImageVolume=false,kube:SidecarContainers=true,AllAlpha=false",
            "--runtime-config=apps/v1,api/beta=false,resource.k8s.io/v1beta1=false",
            "--enable-admission-plugins=PodSecurity",
            "--disable-admission-plugins=ServiceAccount",
            "--disable-admission-plugins=Priority",
            "-v=4",
        ]
    )
    assert translation.arguments == ["--anonymous-auth=true", "--port=6000"]
    assert translation.disabled_plugins == {"ServiceAccount", "Priority", "NodeRestriction"}
    assert [note.split()[0] for note in translation.notes] == ["--v"]
    assert "--service-account-admission" in translate(["--authorization-mode=RBAC"]).arguments


@pytest.mark.parametrize(
    ("flag", "named"),
    [
        ("--feature-gates=ImageVolume=true", "ImageVolume"),
        ("--feature-gates=WatchList=false", "WatchList"),
        ("--feature-gates=AllBeta=true", "AllBeta"),
        ("--feature-gates=Misspelt=true", "Misspelt"),
        ("--feature-gates=WatchList", "feature-gates"),
        ("--runtime-config=api/all=true", "api/all"),
        ("--runtime-config=batch/v1=false", "batch/v1"),
        ("--runtime-config=resource.k8s.io/v1beta1", "resource.k8s.io/v1beta1"),
        ("--enable-admission-plugins=AlwaysPullImages", "AlwaysPullImages"),
        ("--disable-admission-plugins=Misspelt", "Misspelt"),
        ("--authorization-mode=AlwaysAllow", "AlwaysAllow"),
        ("--allow-privileged=false", "allow-privileged"),
        ("--audit-webhook-config-file=a", "audit-webhook-config-file"),
        ("stray", "stray"),
    ],
)
def test_what_would_change_the_server_is_refused_by_name(flag, named):
    with pytest.raises(StartupError, match=named):
        translate(["--authorization-mode=RBAC", flag])


async def test_admission_plugins_can_be_disabled():
    async with served(disabled_admission_plugins=frozenset({"DefaultTolerationSeconds"})) as api:
        assert "tolerations" not in (await api.http.post(f"{DEFAULT}/pods", json=pod("web"))).json()["spec"]


@pytest.mark.parametrize("is_enabled", [True, False])
async def test_owner_references_can_take_rights(is_enabled):
    plugins = frozenset({"OwnerReferencesPermissionEnforcement"} if is_enabled else ())
    refused = 403 if is_enabled else 200
    async with served(enabled_admission_plugins=plugins) as api:

        async def grant(verb, resource):
            rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/default"
            named = {"metadata": {"name": verb}}
            rule = {"apiGroups": [""], "resources": [resource], "verbs": [verb]}
            binding = {"roleRef": {"kind": "Role", "name": verb}, "subjects": [{"kind": "User", "name": "ann"}]}
            await api.post(f"{rbac}/roles", {**named, "rules": [rule]})
            await api.post(f"{rbac}/rolebindings", {**named, **binding})

        async def own(blocks):
            owner = {"apiVersion": "v1", "kind": "Pod", "name": "web", "uid": "1", "blockOwnerDeletion": blocks}
            headers = {"Impersonate-User": "ann", "Content-Type": "application/merge-patch+json"}
            patch = {"metadata": {"ownerReferences": [owner]}}
            return (await api.http.patch(f"{DEFAULT}/configmaps/a", json=patch, headers=headers)).status_code

        await api.post(f"{DEFAULT}/configmaps", configmap("a"))
        await grant("patch", "configmaps")
        assert await own(blocks=False) == refused
        await grant("delete", "configmaps")
        assert (await own(blocks=False), await own(blocks=True)) == (200, refused)
        await grant("update", "pods/finalizers")
        assert await own(blocks=True) == 200


def test_given_certificates_and_audit_flags_are_used(tmp_path):
    authority, certificate, key = write_certificates(tmp_path / "tls")
    (tmp_path / "policy.yaml").write_text("{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata}]}")
    write_assets(tmp_path)
    (port,) = free_ports(1)
    flags = {
        "secure-port": port,
        "authorization-mode": "RBAC",
        "tls-cert-file": certificate,
        "tls-private-key-file": key,
        "client-ca-file": authority,
        "audit-policy-file": tmp_path / "policy.yaml",
        "audit-log-path": tmp_path / "audit.log",
        "audit-log-maxsize": 1,
        "enable-priority-and-fairness": "false",
        "max-requests-inflight": 10,
    }
    tls = ssl.create_default_context(cafile=authority)
    tls.load_cert_chain(certificate, key)
    with started(tmp_path / "kube-apiserver", *(f"--{name}={value}" for name, value in flags.items())) as server:
        assert b"ready" in server.stdout.readline()
        refusal = httpx.get(f"https://127.0.0.1:{port}{DEFAULT}/pods", verify=tls, trust_env=False).json()
        assert 'User "peer" cannot list' in refusal["message"]
        until(lambda: '"username":"peer"' in (tmp_path / "audit.log").read_text())
    assert server.returncode == 0
