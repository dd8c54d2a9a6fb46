"""What the kubelet does with the fields that came after Kubernetes 1.34."""

from base64 import b64decode
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key

from apiserver.meta.conditions import condition
from apiserver.node.env_files import value_in
from apiserver.testing import ApiServer
from tests.node.support import (
    IDLE,
    await_event,
    await_phase,
    await_restarts,
    await_state,
    container,
    mounted,
    pod,
    shell,
    status_of,
    watched,
    word_of,
)
from tests.support.certificates import write_certificates
from tests.support.workloads import events_about, kubectl

pytestmark = pytest.mark.apiserver(nodes=1, controllers="default", kubernetes_version="1.36")
SCRATCH = [{"name": "v", "emptyDir": {}}]


@pytest.fixture
def cluster(bubblewrap):
    return partial(ApiServer, nodes=1, runtime="process", kubernetes_version="1.36")


def ruled(action, operator, *codes, policy="Never"):
    rule = {"action": action, "exitCodes": {"operator": operator, "values": [*codes]}}
    return {"restartPolicy": policy, "restartPolicyRules": [rule]}


def from_file(key, **more):
    return {"name": key, "valueFrom": {"fileKeyRef": {"volumeName": "v", "path": "env", "key": key, **more}}}


@pytest.mark.parametrize(
    ("of_pod", "own", "exit_code", "phase"),
    [
        ("Always", {"restartPolicy": "Never"}, 1, "Failed"),
        ("Always", {"restartPolicy": "OnFailure"}, 0, "Succeeded"),
        ("Never", {"restartPolicy": "OnFailure"}, 1, "Running"),
        ("Never", {"restartPolicy": "Always"}, 0, "Running"),
        ("Never", ruled("Restart", "In", 42), 42, "Running"),
        ("Never", ruled("Restart", "In", 42), 1, "Failed"),
        ("Never", ruled("Restart", "NotIn", 42), 0, "Running"),
        ("Always", ruled("Restart", "NotIn", 42), 42, "Failed"),
    ],
)
def test_a_containers_rules_come_before_its_policy_and_that_before_the_pods(apiserver, of_pod, own, exit_code, phase):
    apiserver.script(name="p", exit_code=exit_code)
    apiserver.apply(pod("p", container(**own), restartPolicy=of_pod))
    apiserver.settle(quiet=0)
    found = apiserver.get("pods", "p")
    assert (found["status"]["phase"], status_of(found)["restartCount"]) == (phase, phase == "Running")


@pytest.mark.apiserver(kubernetes_version="1.34")
def test_without_their_gate_the_rules_do_nothing(apiserver):
    apiserver.script(name="p", exit_code=42)
    apiserver.apply(pod("p", container(**ruled("Restart", "In", 42)), restartPolicy="Never"))
    assert status_of(await_phase(apiserver, "Failed"))["restartCount"] == 0


def test_an_init_container_that_may_not_restart_fails_a_pod_that_may(apiserver):
    apiserver.script(container="setup", exit_code=1)
    apiserver.apply(pod(initContainers=[container("setup", restartPolicy="Never")]))
    await_phase(apiserver, "Failed")


def test_a_rule_restarts_all_containers_in_place(cluster):
    setup = shell("echo setup >> /v/log", "setup", **mounted("/v"))
    once = f"test -e /v/again || {{ until test -e /v/again; do sleep 0.1; done; exit 88; }}; {IDLE}"
    side = shell(once, "side", **mounted("/v"), **ruled("RestartAllContainers", "In", 88, policy="Always"))
    hook = {"preStop": {"exec": {"command": ["sh", "-c", "echo hook >> /v/log"]}}}
    app = shell(f"echo app >> /v/log; {IDLE}", lifecycle=hook, **mounted("/v"))
    with cluster() as server:
        server.apply(pod("p", app, initContainers=[setup, side], restartPolicy="Never", volumes=SCRATCH))
        before = server.wait_for("pods", "p", "Ready", timeout=30)
        seen = watched(server)
        kubectl(server, "exec", "p", "-c", "app", "--", "sh", "-c", "(sleep 0.3; touch /v/again) >/dev/null 2>&1 &")
        await_restarts(server, 1)
        after = server.wait_for("pods", "p", "Ready", timeout=30)
        assert kubectl(server, "exec", "p", "-c", "app", "--", "cat", "/v/log").split() == ["setup", "app"] * 2
    assert [status_of(after, name)["restartCount"] for name in ("setup", "side", "app")] == [1, 1, 1]
    assert after["status"]["podIP"] == before["status"]["podIP"]
    restarting = (condition(each, "AllContainersRestarting")["status"] for each in seen)
    assert [status for status, _ in groupby(restarting)] == ["False", "True", "False"]
    assert "RestartingAllContainers" in map(word_of, seen)
    assert {condition(each, "Initialized")["status"] for each in seen} == {"True"}


def test_a_loop_of_restarting_all_backs_off_and_is_counted_at_once(apiserver):
    apiserver.script(container="app", exit_code=88)
    app = container(**ruled("RestartAllContainers", "In", 88))
    apiserver.apply(pod("p", container("other"), app, initContainers=[container("setup")], restartPolicy="Never"))
    await_state(apiserver, "waiting", "CrashLoopBackOff")
    apiserver.advance_clock(300 * 1_000_000)
    apiserver.settle(quiet=0)
    found = apiserver.get("pods", "p")
    counts = [status_of(found, name)["restartCount"] for name in ("app", "other", "setup")]
    assert counts == [1_000_004, 1_000_005, 1_000_005]


@pytest.mark.parametrize(
    ("text", "minor", "value"),
    [
        ("# note\n\n  A='1 $B' # why\nA='2'", 35, "1 $B"),
        ("B='x\nA=y'\r\nA='two\r\nlines'\r\n", 35, "two\nlines"),
        ("A='1'\nnonsense", 35, "1"),
        ("B= # none\nC=''", 35, ""),
        ("B=x\nA=a=b\n", 34, "a=b"),
    ],
)
def test_an_env_file_gives_the_first_value_of_a_key(text, minor, value):
    assert value_in(text, "A", minor) == value


@pytest.mark.parametrize("line", ["A=1", 'A="1"', "A ='1'", "A= '1'", "A='1'x", "A='1'#x", "A='1", "='1'", "A"])
def test_an_env_file_needs_single_quotes(line):
    with pytest.raises(ValueError, match="line 2 must have the form NAME='value'"):
        value_in(f"# note\n{line}\n", "A", 35)


def test_a_variable_comes_from_a_file_that_an_init_container_wrote(cluster):
    setup = shell("echo \"A='from the file'\" > /v/env", "setup", **mounted("/v"))
    app = shell('echo "$(A)" ${B-unset}', env=[from_file("A"), from_file("B", optional=True)])
    with cluster() as server:
        lacking = shell(name="lacking", env=[from_file("B")])
        server.apply(pod("p", app, lacking, initContainers=[setup], restartPolicy="Never", volumes=SCRATCH))
        await_state(server, "terminated", "Completed")
        assert kubectl(server, "logs", "p", "-c", "app").strip() == "from the file unset"
        waiting = await_state(server, "waiting", "CreateContainerConfigError", name="lacking")["state"]["waiting"]
        assert 'key "B" not found' in waiting["message"]


@pytest.mark.parametrize("command", ["true", "ln -s /etc/passwd /v/env", "mkdir /v/env"])
def test_an_env_file_that_is_no_file_of_the_volume_holds_the_container(cluster, command):
    with cluster() as server:
        setup = shell(command, "setup", **mounted("/v"))
        server.apply(pod("p", shell(env=[from_file("A", optional=True)]), initContainers=[setup], volumes=SCRATCH))
        waiting = await_state(server, "waiting", "CreateContainerConfigError")["state"]["waiting"]
        assert "couldn't parse env file" in waiting["message"]


def test_a_simulated_container_says_that_it_reads_no_env_file(apiserver):
    apiserver.apply(pod("p", container(env=[from_file("A")]), volumes=SCRATCH))
    assert "the fileKeyRef of A is not read" in await_event(apiserver, "Unsupported")["message"]


def test_the_host_name_can_be_overridden(cluster):
    names = {"hostname": "own", "subdomain": "peers", "hostnameOverride": "db.example.test"}
    with cluster() as server:
        script = "uname -n; echo $HOSTNAME; tail -n1 /etc/hosts | cut -f2-"
        server.apply(pod("p", shell(script), restartPolicy="Never", **names))
        await_phase(server, "Succeeded")
        assert kubectl(server, "logs", "p").split() == ["db.example.test"] * 3


def test_an_image_volume_shows_the_files_of_its_entry_read_only(cluster, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/weights").write_text("weights\n")
    (tmp_path / "notes").write_text("notes\n")
    images = {"data": {"files": {"/a/model": tmp_path / "model", "/notes": tmp_path / "notes"}}, "*/app:1": {}}
    mounts = [
        {"name": "v", "mountPath": "/data"},
        {"name": "v", "mountPath": "/part", "subPath": "a"},
        {"name": "v", "mountPath": "/one", "subPath": "a/model/weights"},
    ]
    script = "cat /data/a/model/weights /data/notes /part/model/weights /one; ls /part"
    script += "; for path in /data/new /data/a/model/new /one; do ! touch $path 2>/dev/null || exit 1; done"
    with cluster(images=images) as server:
        for name, reference in (("p", "data"), ("mistyped", "dada")):
            volume = {"name": "v", "image": {"reference": reference}}
            server.apply(pod(name, shell(script, volumeMounts=mounts), volumes=[volume], restartPolicy="Never"))
        await_phase(server, "Succeeded")
        assert kubectl(server, "logs", "p").split() == ["weights", "notes", "weights", "weights", "model"]
        waiting = await_state(server, "waiting", "ImagePullBackOff", pod="mistyped")["state"]["waiting"]
        assert waiting["message"].startswith('Back-off pulling image "dada"')


def test_a_process_cannot_mount_an_image_that_no_map_describes(cluster):
    with cluster() as server:
        server.apply(pod("p", shell(**mounted("/data")), volumes=[{"name": "v", "image": {"reference": "data"}}]))
        waiting = await_state(server, "waiting", "CreateContainerError")["state"]["waiting"]
        assert "in an image map" in waiting["message"]


def test_a_pod_is_resized_as_a_whole(apiserver):
    def resize(cpu):
        patch = f'{{"spec": {{"resources": {{"requests": {{"cpu": "{cpu}"}}, "limits": {{"cpu": "{cpu}"}}}}}}}}'
        kubectl(apiserver, "patch", "pod", "p", "--subresource=resize", "-p", patch)
        apiserver.settle(quiet=0)
        found = apiserver.get("pods", "p")
        status = found["status"]
        granted = (status["allocatedResources"]["cpu"], status["resources"]["limits"]["cpu"])
        return *granted, condition(found, "PodResizePending").get("reason"), status_of(found)["restartCount"]

    app = container(resizePolicy=[{"resourceName": "cpu", "restartPolicy": "RestartContainer"}])
    apiserver.apply(pod("p", app, resources={"requests": {"cpu": "1"}, "limits": {"cpu": "1"}}))
    apiserver.apply(pod("other", container(resources={"requests": {"cpu": "20"}})))
    apiserver.wait_for("pods", "other", "Ready")
    assert resize("2") == ("2", "2", None, 1)
    assert resize("16") == ("2", "2", "Deferred", 1)


@pytest.mark.apiserver(kubernetes_version="1.35")
def test_before_that_a_pods_status_has_no_resources(apiserver):
    apiserver.apply(pod("p", resources={"requests": {"cpu": "1"}}))
    assert not apiserver.wait_for("pods", "p", "Ready")["status"].keys() & {"resources", "allocatedResources"}


@pytest.mark.apiserver(kubernetes_version="1.37")
def test_a_trust_bundle_projection_waits_for_its_bundles_and_follows_them(apiserver, tmp_path):
    def add_bundle(name, *texts):
        metadata = {"name": f"example.test:signer:{name}", "labels": {"live": "yes"}}
        spec = {"signerName": "example.test/signer", "trustBundle": "a comment\n".join(texts)}
        apiserver.apply(
            {"apiVersion": "certificates.k8s.io/v1", "kind": "ClusterTrustBundle", "metadata": metadata, "spec": spec}
        )

    def show(call):
        call.stdout.write(call.files["/v/live"] + call.files["/v/none"])

    first, second = (write_certificates(tmp_path / name)[0].read_text() for name in "ab")
    live = {"signerName": "example.test/signer", "labelSelector": {"matchLabels": {"live": "yes"}}, "path": "live"}
    none = {"signerName": "example.test/signer", "optional": True, "path": "none"}
    volume = {"name": "v", "projected": {"sources": [{"clusterTrustBundle": live}, {"clusterTrustBundle": none}]}}
    apiserver.script(name="p", on_exec=show)
    apiserver.apply(pod("p", container(**mounted("/v")), volumes=[volume]))
    assert "matched zero ClusterTrustBundles" in await_event(apiserver, "FailedMount")["message"]
    add_bundle("a", first)
    apiserver.wait_for("pods", "p", "Ready")
    add_bundle("b", second, first)
    apiserver.settle(quiet=0)
    assert kubectl(apiserver, "exec", "p", "--", "show").strip() == "".join(sorted([first, second])).strip()


def answer_request(server, outcome, number=1):
    """As a signer does. Returns the certificate."""
    server.settle(quiet=0)
    requests = server.list("podcertificaterequests")
    (request,) = [each for each in requests if "conditions" not in each["status"]]
    assert len(requests) == number
    now = request["metadata"]["creationTimestamp"]
    start = datetime.fromisoformat(now)
    end, refresh = start + timedelta(hours=2), start + timedelta(hours=1)
    public_key = x509.load_der_x509_csr(b64decode(request["spec"]["stubPKCS10Request"])).public_key()
    name = x509.Name.from_rfc4514_string("CN=p")
    leaf = x509.CertificateBuilder(name, name, public_key, number, start, end).sign(Ed25519PrivateKey.generate(), None)
    chain = leaf.public_bytes(Encoding.PEM).decode()
    verdict = {"type": outcome, "status": "True", "reason": "Because", "message": "so", "lastTransitionTime": now}
    status = {"conditions": [verdict]}
    if outcome == "Issued":
        times = {"notBefore": start, "notAfter": end, "beginRefreshAt": refresh}
        status.update({field: time.isoformat() for field, time in times.items()}, certificateChain=chain)
    server.patch("podcertificaterequests", request["metadata"]["name"], {"status": status})
    server.settle(quiet=0)
    return chain


def with_certificate(app, key_type):
    paths = {"credentialBundlePath": "bundle", "certificateChainPath": "chain"}
    projection = {"podCertificate": {"signerName": "example.test/signer", "keyType": key_type, **paths}}
    return pod("p", {**app, **mounted("/v")}, volumes=[{"name": "v", "projected": {"sources": [projection]}}])


@pytest.mark.parametrize("key_type", ["ED25519", "ECDSAP384"])
def test_a_pod_waits_for_its_certificate_and_gets_the_next_in_time(cluster, key_type):
    with cluster(kubernetes_version="1.37") as server:
        server.apply(with_certificate(shell(), key_type))
        assert "not issued yet" in await_event(server, "FailedMount")["message"]
        first = answer_request(server, "Issued")
        server.wait_for("pods", "p", "Ready", timeout=30)
        bundle = kubectl(server, "exec", "p", "--", "cat", "/v/bundle").encode()
        assert load_pem_private_key(bundle, None).public_key() == x509.load_pem_x509_certificate(bundle).public_key()
        assert first.strip().encode() in bundle
        server.advance_clock(3600)
        second = answer_request(server, "Issued", number=2)
        assert kubectl(server, "exec", "p", "--", "cat", "/v/chain").strip() == second.strip()


@pytest.mark.apiserver(kubernetes_version="1.37")
def test_a_denied_certificate_holds_the_pod_for_good(apiserver):
    apiserver.apply(with_certificate(container(), "ED25519"))
    answer_request(apiserver, "Denied")
    apiserver.advance_clock(600)
    apiserver.settle(quiet=0)
    assert any("Denied: Because: so" in each["message"] for each in events_about(apiserver, "p"))
    assert word_of(apiserver.get("pods", "p")) == "ContainerCreating"
    assert len(apiserver.list("podcertificaterequests")) == 1
