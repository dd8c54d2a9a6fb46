"""The fields and rules that 1.35 to 1.37 turn on. POD_CASES has the answers of 1.34.3 with their gates on."""

import pytest

from tests.support.serving import served

CORE = "/api/v1/namespaces/default"
PODS = f"{CORE}/pods"
RULE = {"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}
FILE = {"volumeName": "v", "path": "a.env", "key": "A"}
CERTIFICATE = {"signerName": "example.test/a", "keyType": "ED25519", "keyPath": "key"}


def pod(container=(), **spec):
    return {
        "metadata": {"name": "a"},
        "spec": {"containers": [{"name": "app", "image": "app", **dict(container)}], **spec},
    }


def with_rules(*rules):
    return pod({"restartPolicy": "Never", "restartPolicyRules": rules})


def with_file(source="emptyDir", **changes):
    variable = {"name": "A", "valueFrom": {"fileKeyRef": FILE | changes}}
    return pod({"env": [variable]}, volumes=[{"name": "v", source: {}}])


def projecting(*sources):
    return pod(volumes=[{"name": "v", "projected": {"sources": sources}}])


def bundle(**source):
    return projecting({"clusterTrustBundle": {"path": "ca.pem", **source}})


def certificate(**changes):
    return projecting({"podCertificate": CERTIFICATE | changes})


def with_alias(address):
    return pod(hostAliases=[{"ip": address, "hostnames": ["a"]}])


def causes(status):
    found = status.get("details", {}).get("causes", ())
    return sorted({f"{cause['reason'].removeprefix('FieldValue')} {cause['field']}" for cause in found})


CONTAINER = "spec.containers[0]"
REFERENCE = f"{CONTAINER}.env[0].valueFrom.fileKeyRef"
SOURCE = "spec.volumes[0].projected.sources[0]"
POD_CASES = [
    (pod(volumes=[{"name": "v", "image": {"reference": "a"}}]), []),
    (pod(volumes=[{"name": "v", "image": {}}]), ["Required spec.volumes[0].image.reference"]),
    (
        pod(volumes=[{"name": "v", "image": {"reference": "a", "pullPolicy": "Often"}}]),
        ["NotSupported spec.volumes[0].image.pullPolicy"],
    ),
    (with_rules(RULE), []),
    (pod({"restartPolicy": "OnFailure"}), []),
    (pod({"restartPolicy": "Often"}), [f"NotSupported {CONTAINER}.restartPolicy"]),
    (pod({"restartPolicyRules": [RULE]}), [f"Required {CONTAINER}.restartPolicy"]),
    (with_rules({"action": "Restart"}), [f"Required {CONTAINER}.restartPolicyRules[0].exitCodes"]),
    (with_rules(RULE | {"action": ""}), [f"NotSupported {CONTAINER}.restartPolicyRules[0].action"]),
    (with_rules(RULE | {"exitCodes": {}}), [f"NotSupported {CONTAINER}.restartPolicyRules[0].exitCodes.operator"]),
    (pod(initContainers=[{"name": "i", "image": "i", "restartPolicy": "Never", "restartPolicyRules": [RULE]}]), []),
    (with_file(), []),
    (with_file(volumeName="absent"), [f"NotFound {REFERENCE}.volumeName"]),
    (with_file("downwardAPI"), [f"Invalid {REFERENCE}.volumeName"]),
    (with_file(path="../a"), [f"Invalid {REFERENCE}.path"]),
    (with_file(path="", key="a=b"), [f"Invalid {REFERENCE}.key", f"Required {REFERENCE}.path"]),
    (pod(hostnameOverride="a.example.test"), []),
    (pod(hostnameOverride="A_"), ["Invalid spec.hostnameOverride"]),
    (pod(hostnameOverride=""), ["Invalid spec.hostnameOverride"]),
    (pod(hostnameOverride="a" * 60 + ".test"), ["TooLong spec.hostnameOverride"]),
    (pod(hostnameOverride="a", hostNetwork=True), ["Forbidden spec.hostnameOverride"]),
    (pod(hostnameOverride="a", setHostnameAsFQDN=True), ["Forbidden spec.hostnameOverride"]),
    (with_alias("192.0.2.7"), []),
    (with_alias("2001:DB8::0001"), []),
    (with_alias("192.000.2.7"), ["Invalid spec.hostAliases[0].ip"]),
    (with_alias("::ffff:192.0.2.7"), ["Invalid spec.hostAliases[0].ip"]),
    (bundle(name="example.test:a:v1"), []),
    (bundle(signerName="example.test/a", labelSelector={}), []),
    (bundle(), [f"Required {SOURCE}.clusterTrustBundle"]),
    (bundle(name="a", signerName="example.test/a"), [f"Invalid {SOURCE}.clusterTrustBundle"]),
    (bundle(name="a", labelSelector={}), [f"Invalid {SOURCE}.clusterTrustBundle.labelSelector"]),
    (bundle(name="A_"), [f"Invalid {SOURCE}.clusterTrustBundle.name"]),
    (bundle(signerName="a"), [f"Invalid {SOURCE}.clusterTrustBundle.signerName"]),
    (bundle(name="a", path="/a"), [f"Invalid {SOURCE}.clusterTrustBundle.path"]),
    (certificate(), []),
    (certificate(keyType="DSA"), [f"NotSupported {SOURCE}.podCertificate.keyType"]),
    (certificate(keyPath=""), [f"Required {SOURCE}.podCertificate"]),
    (certificate(keyPath="../a"), [f"Invalid {SOURCE}.podCertificate.keyPath"]),
    (certificate(signerName=""), [f"Required {SOURCE}.podCertificate.signerName"]),
    (certificate(maxExpirationSeconds=60), [f"Invalid {SOURCE}.podCertificate.maxExpirationSeconds"]),
    (certificate(certificateChainPath="key"), ["Invalid spec.volumes[0].projected"]),
]


async def test_new_fields_of_a_pod_are_checked():
    async with served(kubernetes_version="1.37") as api:
        for body, expected in POD_CASES:
            assert causes(await api.post(PODS, body, dryRun="All", expect=422 if expected else 201)) == expected, body


@pytest.mark.parametrize(("version", "is_kept"), [("1.34", False), ("1.35", True)])
async def test_new_fields_are_kept_from_their_version_on(version, is_kept):
    body = with_rules(RULE)
    body["spec"] |= {"hostnameOverride": "b", "volumes": [{"name": "v", "image": {"reference": "model"}}]}
    body["spec"]["containers"][0]["volumeMounts"] = [{"name": "v", "mountPath": "/model"}]
    async with served(kubernetes_version=version, disabled_admission_plugins=frozenset({"ServiceAccount"})) as api:
        spec = (await api.post(PODS, body))["spec"]
    kept = {"restartPolicy", "restartPolicyRules", "volumeMounts"} & spec["containers"][0].keys()
    assert len(kept) == (3 if is_kept else 0)
    assert ("hostnameOverride" in spec) == is_kept
    image = {"reference": "model", "pullPolicy": "Always"}
    assert spec.get("volumes") == ([{"name": "v", "image": image}] if is_kept else None)


@pytest.mark.parametrize(("version", "code"), [("1.35", 422), ("1.36", 201)])
async def test_what_1_36_newly_allows(version, code):
    async with served(kubernetes_version=version) as api:
        await api.post(f"{CORE}/services", {"metadata": {"name": "1abc"}, "spec": {"clusterIP": "None"}}, expect=code)
        await api.post(PODS, with_rules(RULE | {"action": "RestartAllContainers"}), expect=code)


@pytest.mark.parametrize(("version", "code"), [("1.35", 422), ("1.36", 200)])
async def test_a_pod_and_its_init_containers_can_be_resized_from_1_36(version, code):
    def cpu(amount):
        return {"resources": {"requests": {"cpu": amount}}}

    async with served(kubernetes_version=version) as api:
        await api.post(PODS, pod(**cpu("1")))
        await api.patch(f"{PODS}/a/resize", {"spec": cpu("2")}, "strategic", expect=code)
        assert (await api.get(f"{PODS}/a"))["spec"]["resources"]["requests"]["cpu"] == ("2" if code == 200 else "1")
        await api.post(
            PODS, pod(initContainers=[{"name": "i", "image": "i", **cpu("1")}]) | {"metadata": {"name": "b"}}
        )
        resized = {"spec": {"initContainers": [{"name": "i", **cpu("2")}]}}
        await api.patch(f"{PODS}/b/resize", resized, "strategic", expect=code)


async def test_an_address_stored_before_strict_validation_may_stay(tmp_path):
    services = f"{CORE}/services"
    spec = {"ports": [{"port": 1}], "externalIPs": ["192.000.2.7"]}
    async with served(kubernetes_version="1.35", data_dir=tmp_path) as api:
        await api.post(services, {"metadata": {"name": "a"}, "spec": spec})
    async with served(kubernetes_version="1.36", data_dir=tmp_path) as api:
        await api.post(services, {"metadata": {"name": "b"}, "spec": spec}, expect=422)
        await api.patch(f"{services}/a", {"spec": {"externalIPs": ["192.000.2.7", "192.0.2.8"]}})
        await api.patch(f"{services}/a", {"spec": {"externalIPs": ["192.000.2.9"]}}, expect=422)
        ranged = {"type": "LoadBalancer", "loadBalancerSourceRanges": ["192.0.2.7/24"]}
        await api.patch(f"{services}/a", {"spec": ranged}, expect=422)


async def test_a_container_with_a_matching_rule_may_run_again():
    def status(state):
        entry = {"name": "app", "image": "app", "imageID": "", "ready": False, "restartCount": 0, "state": state}
        return {"status": {"containerStatuses": [entry]}}

    async with served(kubernetes_version="1.35") as api:
        await api.post(PODS, with_rules(RULE))
        for exit_code, code in ((42, 200), (1, 422)):
            await api.patch(f"{PODS}/a/status", status({"terminated": {"exitCode": exit_code}}))
            await api.patch(f"{PODS}/a/status", status({"running": {}}), expect=code)


@pytest.mark.parametrize(("version", "count"), [("1.34", 0), ("1.35", 1), ("1.36", 2)])
async def test_a_service_is_warned_of_what_its_version_deprecates(version, count):
    spec = {"ports": [{"port": 1}], "externalIPs": ["192.0.2.7"], "trafficDistribution": "PreferClose"}
    async with served(kubernetes_version=version) as api:
        answer = await api.http.post(f"{CORE}/services", json={"metadata": {"name": "a"}, "spec": spec})
    assert sum("deprecated" in text for text in answer.headers.get_list("Warning")) == count


@pytest.mark.parametrize(("version", "code"), [("1.34", 403), ("1.35", 201)])
async def test_pod_security_eases_for_a_user_namespace_from_1_35(version, code):
    labels = {"pod-security.kubernetes.io/enforce": "baseline"}
    async with served(kubernetes_version=version) as api:
        await api.patch(CORE, {"metadata": {"labels": labels}})
        await api.post(PODS, pod({"securityContext": {"procMount": "Unmasked"}}, hostUsers=False), expect=code)
