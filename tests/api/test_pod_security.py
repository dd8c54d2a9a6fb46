"""Pod Security: each check, on both sides of each version that changes it, and then the modes and the labels."""

import re
import secrets
from copy import deepcopy

import pytest

from apiserver.patch.merge import merge_patch
from tests.support.api import PATCH_TYPES, causes
from tests.support.waiting import eventually
from tests.support.workloads import job, workload

NAMESPACES = "/api/v1/namespaces"
PREFIX = "pod-security.kubernetes.io/"
APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/app"
# With these, a pod meets the restricted level.
POD_CONTEXT = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
CONTAINER_CONTEXT = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def container(name="app", context=None, **fields):
    context = merge_patch(deepcopy(CONTAINER_CONTEXT), context or {})
    return {"name": name, "image": "example.test/app:1", "securityContext": context, **fields}


def pod(*, annotations=None, context=None, **spec):
    """One that meets the restricted level, but for these changes. In a context, None removes a field."""
    spec = {"containers": [container()], "securityContext": merge_patch(deepcopy(POD_CONTEXT), context or {}), **spec}
    return {"metadata": {"name": "one", "annotations": annotations}, "spec": spec}


def in_pod(**context):
    return pod(context=context)


def in_container(**context):
    return pod(containers=[container(context=context)])


def with_fields(**fields):
    return pod(containers=[container(**fields)])


def with_volume(**source):
    return pod(volumes=[{"name": "data", **source}])


def with_sysctl(name):
    return in_pod(sysctls=[{"name": name, "value": "1"}])


def at_both_levels(reason):
    return {"baseline:v1.0": reason, "baseline:latest": reason, "restricted:v1.0": reason, "restricted:latest": reason}


def allowed_since(minor, reason):
    return {f"baseline:v1.{minor - 1}": reason, f"baseline:v1.{minor}": "", "restricted:latest": ""}


def restricted_since(minor, reason):
    refused = {f"restricted:v1.{minor}": reason, "restricted:latest": reason, "baseline:latest": ""}
    return {f"restricted:v1.{minor - 1}": "", **refused} if minor else refused


ALLOWED = at_both_levels("")
ESCALATION = "allowPrivilegeEscalation != false"
NON_ROOT = "runAsNonRoot != true"
PROBE_HOST = {
    "baseline:v1.33": "",
    "baseline:v1.34": "probe or lifecycle host",
    "restricted:latest": "probe or lifecycle host",
    "baseline:v1.99": "probe or lifecycle host",
}
UNCONFINED = {"baseline:v1.18": "", "baseline:v1.19": "seccompProfile", "restricted:latest": "seccompProfile"}
UNCONFINED_BY_ANNOTATION = {"baseline:v1.18": "seccompProfile", "baseline:v1.19": ""}
ELSEWHERE = {"host": "example.test", "port": 80}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
DEFAULT_CAPABILITIES = [
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
]
SYSCTLS_SINCE = {
    "ip_local_reserved_ports": 27,
    **dict.fromkeys(("tcp_keepalive_time", "tcp_fin_timeout", "tcp_keepalive_intvl", "tcp_keepalive_probes"), 29),
    **dict.fromkeys(("tcp_rmem", "tcp_wmem"), 32),
}
SAFE_SYSCTLS = ("ip_local_port_range", "tcp_syncookies", "ping_group_range", "ip_unprivileged_port_start")
SAFE_VOLUMES = {
    "configMap": {"name": "a"},
    "csi": {"driver": "example.test"},
    "downwardAPI": {},
    "emptyDir": {},
    "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}},
    "persistentVolumeClaim": {"claimName": "a"},
    "projected": {},
    "secret": {"secretName": "a"},
}

# For each check: pods, each with the reasons for which a policy refuses it. No reason means that it is admitted.
CHECKS = {
    "none": [(pod(), ALLOWED), (pod(hostPID=True), {"privileged:latest": ""})],
    "host namespaces": [
        (pod(**{name: True}), at_both_levels("host namespaces")) for name in ("hostNetwork", "hostPID", "hostIPC")
    ],
    "host ports": [
        (with_fields(ports=[{"containerPort": 80, "hostPort": 80}]), at_both_levels("hostPort")),
        (with_fields(ports=[{"containerPort": 80, "hostPort": 0}]), ALLOWED),
    ],
    "host process": [
        (
            pod(hostNetwork=True, context={"windowsOptions": {"hostProcess": True}}),
            at_both_levels("host namespaces, hostProcess"),
        ),
        (in_container(windowsOptions={"hostProcess": False}), ALLOWED),
    ],
    "probe hosts": [
        (with_fields(livenessProbe={"httpGet": ELSEWHERE}), PROBE_HOST),
        (with_fields(readinessProbe={"tcpSocket": ELSEWHERE}), PROBE_HOST),
        (with_fields(startupProbe={"httpGet": ELSEWHERE}), PROBE_HOST),
        (with_fields(lifecycle={"postStart": {"httpGet": ELSEWHERE}}), PROBE_HOST),
        (with_fields(lifecycle={"preStop": {"tcpSocket": ELSEWHERE}}), PROBE_HOST),
        (with_fields(livenessProbe={"httpGet": {"port": 80}}), ALLOWED),
    ],
    "privileged": [
        (in_container(privileged=True, allowPrivilegeEscalation=None), {"baseline:v1.0": "privileged"}),
        (
            pod(initContainers=[container("init", {"privileged": True, "allowPrivilegeEscalation": None})]),
            {"baseline:latest": "privileged", "restricted:latest": f"privileged, {ESCALATION}"},
        ),
        (in_container(privileged=False), ALLOWED),
    ],
    "capabilities": [
        (
            in_container(capabilities={"add": ["NET_RAW"]}),
            at_both_levels("non-default capabilities")
            | {"restricted:v1.21": "non-default capabilities"}
            | dict.fromkeys(("restricted:v1.22", "restricted:latest"), "unrestricted capabilities"),
        ),
        (in_container(capabilities={"add": DEFAULT_CAPABILITIES}), restricted_since(22, "unrestricted capabilities")),
        (in_container(capabilities={"drop": ["all"]}), restricted_since(22, "unrestricted capabilities")),
        (in_container(capabilities=None), restricted_since(22, "unrestricted capabilities")),
        (in_container(capabilities={"add": ["NET_BIND_SERVICE"]}), ALLOWED),
    ],
    "AppArmor": [
        (in_pod(appArmorProfile={"type": "Unconfined"}), at_both_levels("forbidden AppArmor profile")),
        (in_container(appArmorProfile={"type": "Unconfined"}), at_both_levels("forbidden AppArmor profile")),
        (pod(annotations={APP_ARMOR: "unconfined"}), at_both_levels("forbidden AppArmor profile")),
        (pod(annotations={APP_ARMOR: "localhost/mine"}), ALLOWED),
        (pod(annotations={APP_ARMOR: "runtime/default"}), ALLOWED),
    ],
    "SELinux": [
        (in_pod(seLinuxOptions={"type": "spc_t"}), at_both_levels("seLinuxOptions")),
        (in_container(seLinuxOptions={"user": "a"}), at_both_levels("seLinuxOptions")),
        (in_container(seLinuxOptions={"role": "a"}), at_both_levels("seLinuxOptions")),
        (in_pod(seLinuxOptions={"type": "container_engine_t"}), allowed_since(31, "seLinuxOptions")),
        (in_pod(seLinuxOptions={"level": "s0"}), ALLOWED),
        *((in_pod(seLinuxOptions={"type": f"container_{kind}"}), ALLOWED) for kind in ("t", "init_t", "kvm_t")),
    ],
    "/proc": [
        (pod(hostUsers=False, containers=[container(context={"procMount": "Unmasked"})]), at_both_levels("procMount")),
        (in_container(procMount="Default"), ALLOWED),
    ],
    "seccomp": [
        (in_pod(seccompProfile={"type": "Unconfined"}), UNCONFINED),
        (in_container(seccompProfile={"type": "Unconfined"}), UNCONFINED),
        (in_pod(seccompProfile=None), restricted_since(19, "seccompProfile")),
        (in_pod(seccompProfile={"type": "Localhost", "localhostProfile": "a"}), ALLOWED),
        (pod(context={"seccompProfile": None}, containers=[container(context=POD_CONTEXT)]), ALLOWED),
        *(
            (pod(annotations={key: "unconfined"}, context={"seccompProfile": None}), UNCONFINED_BY_ANNOTATION)
            for key in (
                "seccomp.security.alpha.kubernetes.io/pod",
                "container.seccomp.security.alpha.kubernetes.io/app",
            )
        ),
    ],
    "sysctls": [
        (with_sysctl("kernel.msgmax"), at_both_levels("forbidden sysctls")),
        (with_sysctl("kernel.shm_rmid_forced"), ALLOWED),
        *((with_sysctl(f"net.ipv4.{name}"), ALLOWED) for name in SAFE_SYSCTLS),
        *(
            (with_sysctl(f"net.ipv4.{name}"), allowed_since(minor, "forbidden sysctls"))
            for name, minor in SYSCTLS_SINCE.items()
        ),
    ],
    "volumes": [
        (
            with_volume(hostPath={"path": "/a"}),
            {"baseline:v1.0": "hostPath volumes", "restricted:v1.0": "restricted volume types"},
        ),
        (with_volume(nfs={"server": "a", "path": "/a"}), restricted_since(0, "restricted volume types")),
        (pod(volumes=[{"name": kind.lower(), kind: source} for kind, source in SAFE_VOLUMES.items()]), ALLOWED),
    ],
    "privilege escalation": [
        (in_container(allowPrivilegeEscalation=allowed), restricted_since(8, ESCALATION)) for allowed in (True, None)
    ],
    "running as root": [
        (in_pod(runAsNonRoot=None), restricted_since(0, NON_ROOT)),
        (in_container(runAsNonRoot=False), restricted_since(0, NON_ROOT)),
        (
            pod(context={"runAsNonRoot": False}, containers=[container(context=POD_CONTEXT)]),
            restricted_since(0, NON_ROOT),
        ),
        (pod(context={"runAsNonRoot": None}, containers=[container(context=POD_CONTEXT)]), ALLOWED),
        (in_pod(runAsUser=0), restricted_since(23, "runAsUser=0")),
        (in_container(runAsUser=0), restricted_since(23, "runAsUser=0")),
        (pod(hostUsers=False, context={"runAsUser": 0}), restricted_since(23, "runAsUser=0")),
        (in_pod(runAsUser=1), ALLOWED),
    ],
    "Windows": [
        (
            pod(
                os={"name": "windows"},
                context={"seccompProfile": None},
                containers=[container(context=dict.fromkeys(CONTAINER_CONTEXT))],
            ),
            {"restricted:v1.24": f"{ESCALATION}, unrestricted capabilities, seccompProfile", "restricted:v1.25": ""},
        )
    ],
}


def labelled(labels):
    return {"metadata": {"labels": {PREFIX + key.replace("_", "-"): value for key, value in labels.items()}}}


async def new_namespace(api, **labels):
    """Returns its path. kube-apiserver heeds a new namespace's labels at once, but a change only after a moment."""
    name = f"{api.ns}-{secrets.token_hex(4)}"
    await api.post(NAMESPACES, merge_patch(labelled(labels), {"metadata": {"name": name}}))
    return f"{NAMESPACES}/{name}"


def reasons(message):
    """Without the details, whose wording is this project's own."""
    return re.sub(r" \([^)]*\)", "", message.partition('": ')[2]).replace("AppArmor profiles", "AppArmor profile")


def warnings(api):
    return [text.replace('\\"', '"')[7:-1] for text in api.last.headers.get_list("Warning")]


@pytest.mark.parametrize("check", CHECKS)
async def test_a_check_at_each_level_and_version(api, check):
    namespaces = {}
    for obj, expected in CHECKS[check]:
        found = {}
        for policy in expected:
            if policy not in namespaces:
                level, version = policy.split(":")
                namespaces[policy] = await new_namespace(api, enforce=level, enforce_version=version)
            answer = await api.http.post(f"{namespaces[policy]}/pods?dryRun=All", json=obj)
            assert answer.status_code in (201, 403), answer.text
            found[policy] = reasons(answer.json().get("message", ""))
        assert found == expected, obj


async def test_a_refusal_names_the_policy(api):
    namespace = await new_namespace(api, enforce="baseline")
    refusal = await api.post(f"{namespace}/pods", pod(hostPID=True), expect=403)
    assert 'pods "one" is forbidden: violates PodSecurity "baseline:latest": host namespaces' in refusal["message"]


async def test_warn_admits_with_a_warning_and_audit_in_silence(api):
    await api.post(f"{await new_namespace(api, warn='baseline', warn_version='v1.30')}/pods", pod(hostPID=True))
    (warning,) = warnings(api)
    assert warning.startswith('would violate PodSecurity "baseline:v1.30": host namespaces')
    await api.post(f"{await new_namespace(api, audit='baseline')}/pods", pod(hostPID=True))
    assert warnings(api) == []


async def test_a_workload_is_only_warned_of(api):
    deployment, batch = workload("Deployment", pod={"hostPID": True}), job(pod={"hostPID": True})
    template = deployment["spec"]["template"]
    bodies = {
        "/api/v1/podtemplates": {"template": template},
        "/api/v1/replicationcontrollers": {"spec": {"template": template}},
        "/apis/batch/v1/jobs": {"spec": batch["spec"]},
        "/apis/batch/v1/cronjobs": {"spec": {"schedule": "@daily", "jobTemplate": {"spec": batch["spec"]}}},
    }
    for plural in ("deployments", "replicasets", "statefulsets", "daemonsets"):
        bodies[f"/apis/apps/v1/{plural}"] = {"spec": deployment["spec"]}
    namespace = (await new_namespace(api, enforce="baseline")).removeprefix("/api/v1")
    for path, body in bodies.items():
        prefix, _, plural = path.rpartition("/")
        await api.post(f"{prefix}{namespace}/{plural}", {"metadata": {"name": "one"}, **body})
        assert list(map(reasons, warnings(api))) == ["host namespaces"], plural


async def test_an_ephemeral_container_is_checked(api):
    pods = f"{await new_namespace(api, enforce='restricted')}/pods"
    await api.post(pods, pod())
    debugger = {"spec": {"ephemeralContainers": [container("debug", {"runAsUser": 0})]}}
    assert (
        reasons((await api.patch(f"{pods}/one/ephemeralcontainers", debugger, expect=403))["message"]) == "runAsUser=0"
    )
    await api.patch(f"{pods}/one/ephemeralcontainers", {"spec": {"ephemeralContainers": [container("debug")]}})


async def test_raising_the_level_warns_of_the_pods_that_are_there_and_stops_only_their_new_images(api):
    async def is_enforced():
        return (await api.http.patch(f"{namespace}/pods/one?dryRun=All", **new_image)).status_code == 403

    image = {"spec": {"containers": [{"name": "app", "image": "example.test/app:2"}]}}
    new_image = {"json": image, "headers": {"Content-Type": PATCH_TYPES["strategic"]}}
    namespace = await new_namespace(api)
    await api.post(f"{namespace}/pods", pod(hostPID=True))
    await api.post(f"{namespace}/pods", merge_patch(pod(hostPID=True), {"metadata": {"name": "two"}}))
    await api.patch(namespace, labelled({"enforce": "baseline"}))
    heading, offenders = warnings(api)
    assert 'violate the new PodSecurity enforce level "baseline:latest"' in heading
    assert offenders == "one (and 1 other pod): host namespaces"
    await eventually(is_enforced)
    await api.patch(f"{namespace}/pods/one", {"metadata": {"labels": {"a": "b"}}, "spec": {"activeDeadlineSeconds": 9}})
    await api.patch(f"{namespace}/pods/one/status", {"status": {"message": "a"}})
    await api.delete(f"{namespace}/pods/one")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("enforce", "strict"),
        ("warn", ""),
        ("audit-version", "1.30"),
        ("enforce-version", "v1.30.1"),
        ("warn-version", "v2.0"),
    ],
)
async def test_a_label_that_cannot_be_read_is_refused(api, key, value):
    refusal = await api.patch(f"{NAMESPACES}/{api.ns}", labelled({key: value}), expect=422)
    assert causes(refusal) == {f"metadata.labels[{PREFIX}{key}]": "Invalid"}
