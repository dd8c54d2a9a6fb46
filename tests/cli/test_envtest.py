import os
import re
import ssl
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from apiserver.cli.envtest.flags import translate
from apiserver.cli.envtest.kube_apiserver import main
from apiserver.config import StartupError
from tests.support.certificates import write_certificates
from tests.support.envtest import write_assets
from tests.support.objects import configmap, pod
from tests.support.programs import free_ports, program
from tests.support.serving import served
from tests.support.waiting import until

DEFAULT = "/api/v1/namespaces/default"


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
    refused = subprocess.run([folder / "kube-apiserver", "--misspelt=a"], capture_output=True, text=True)
    assert refused.returncode == 1
    assert refused.stderr.startswith("apiserver: cannot start as kube-apiserver: --misspelt is not a flag")


def test_a_version_outside_the_range_writes_nothing(tmp_path):
    assert "must be from 1.32 to 1.37" in write_assets(tmp_path, "--kubernetes-version=1.31").stderr
    assert os.listdir(tmp_path) == []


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


def test_flags_are_passed_on_or_said_to_have_no_effect():
    translation = translate(
        [
            "--secure-port",
            "6000",
            "",
            "--allow-privileged",
            "--anonymous-auth=1",
            "--authorization-mode=RBAC",
            "--authorization-mode=Node",
            "--feature-gates=ImageVolume=true",
            "--emulated-version=kube=1.33",
            "--enable-admission-plugins=PodSecurity",
            "--disable-admission-plugins=ServiceAccount",
            "--disable-admission-plugins=Priority",
            "--encryption-provider-config=",
            "--etcd-servers=http://127.0.0.1:1",
            "--etcd-compaction-interval=0",
            "--watch-cache=false",
            "-v=4",
        ]
    )
    assert translation.arguments == [
        "--port=6000",
        "--anonymous-auth=true",
        "--feature-gates=ImageVolume=true",
        "--kubernetes-version=1.33",
        "--authorization-mode=RBAC,Node",
    ]
    assert translation.disabled_plugins == {"ServiceAccount", "Priority", "NodeRestriction"}
    assert [note.split()[0] for note in translation.notes] == ["--etcd-compaction-interval", "--watch-cache", "--v"]
    assert "--service-account-admission" in translate([]).arguments
    assert "--allow-privileged is not given" in translate([]).notes[0]


def test_each_flag_of_the_real_program_has_been_decided_on():
    listed = subprocess.run([program("kube-apiserver"), "--help"], capture_output=True, text=True).stdout
    names = set(re.findall(r"^ {2,6}(?:-\w, )?--([a-z0-9-]+)", listed, re.MULTILINE)) - {"help", "version"}
    assert len(names) > 150
    undecided = []
    for name in sorted(names):
        try:
            translate([f"--{name}=true"])
        except StartupError as error:
            undecided += [name] if "is not a flag" in str(error) else []
    assert undecided == []


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--feature-gates=CBORServingAndStorage=true", "CBORServingAndStorage=true is not supported"),
        ("--feature-gates=Misspelt=true", "unrecognized feature gate: Misspelt"),
        ("--feature-gates=WatchList", "WatchList must be set to true or false"),
        ("--emulated-version=1.30", "must be from 1.32"),
        ("--enable-admission-plugins=AlwaysPullImages", "AlwaysPullImages is not supported"),
        ("--disable-admission-plugins=Misspelt", "Misspelt is unknown"),
        ("--authorization-mode=ABAC", "'ABAC' is not one of"),
        ("--authorization-mode=RBAC,RBAC", "names RBAC twice"),
        ("--authorization-mode=Webhook", "needs --authorization-webhook-config-file"),
        ("--authorization-mode=RBAC --authorization-config=a", "cannot go with --authorization-mode"),
        ("--authorization-webhook-cache-authorized-ttl=5", "is not a duration"),
        ("--oidc-client-id=a", "need both --oidc-issuer-url and"),
        ("--oidc-client-id=a --oidc-issuer-url=http://a.test", "must be an https URL"),
        ("--oidc-client-id=a --oidc-issuer-url=https://a.test --oidc-signing-algs=HS256", "'HS256' is not one of"),
        ("--proxy-client-cert-file=a", "go together"),
        ("--requestheader-uid-headers=X-Uid", "must have X-Remote-Uid"),
        ("--allow-privileged=false", "allow-privileged=false is not supported"),
        ("--audit-webhook-config-file=a", "audit-webhook-config-file is not supported"),
        ("--secure-port=http", "'http' is not a port"),
        ("--v=1 stray", "'stray' is not a flag"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(flags, named, capsys, monkeypatch):
    # They would set up this process's logging and garbage collector as a server's.
    monkeypatch.setattr("apiserver.cli.logs.configure", lambda style: None)
    monkeypatch.setattr("apiserver.cli.startup.begin", lambda: None)
    assert main(["--secure-port=0", *flags.split()]) == 1
    assert named in capsys.readouterr().err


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
