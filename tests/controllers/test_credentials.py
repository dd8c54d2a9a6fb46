"""The controllers that hand out certificates and tokens."""

import base64
import json

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from apiserver.testing import ApiServer
from tests.support.workloads import core, kubectl

pytestmark = pytest.mark.apiserver(controllers="all")


def approved(server, signer, usages, subject="CN=dev,O=team"):
    """Returns the key, in base64."""
    key = ec.generate_private_key(ec.SECP256R1())
    draft = x509.CertificateSigningRequestBuilder().subject_name(x509.Name.from_rfc4514_string(subject))
    request = base64.b64encode(draft.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)).decode()
    spec = {"request": request, "signerName": f"kubernetes.io/{signer}", "usages": usages}
    server.apply({**core("CertificateSigningRequest", "a", spec=spec), "apiVersion": "certificates.k8s.io/v1"})
    kubectl(server, "certificate", "approve", "a")
    text = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return base64.b64encode(text).decode()


def whoami(server, folder, user):
    config = yaml.safe_load(server.kubeconfig.read_text())
    config["users"][0]["user"] = user
    (folder / "kubeconfig").write_text(json.dumps(config))
    answer = kubectl(server, "--kubeconfig", str(folder / "kubeconfig"), "auth", "whoami", "-ojson")
    return json.loads(answer)["status"]["userInfo"]


def test_a_signed_certificate_signs_in(apiserver, tmp_path):
    key = approved(apiserver, "kube-apiserver-client", ["client auth"])
    certificate = apiserver.wait_for("csr", "a", lambda csr: csr["status"]["certificate"])["status"]["certificate"]
    user = whoami(apiserver, tmp_path, {"client-certificate-data": certificate, "client-key-data": key})
    assert (user["username"], user["groups"]) == ("dev", ["team", "system:authenticated"])


@pytest.mark.parametrize(
    ("signer", "usages"),
    [
        ("kube-apiserver-client", ["server auth"]),
        ("kube-apiserver-client-kubelet", ["client auth", "digital signature"]),
        ("kubelet-serving", ["server auth", "digital signature"]),
    ],
)
def test_a_signer_fails_a_request_that_is_not_its_sort(apiserver, signer, usages):
    approved(apiserver, signer, usages)
    status = apiserver.wait_for("csr", "a", "Failed")["status"]
    assert status["conditions"][-1]["reason"] == "SignerValidationFailure" and "certificate" not in status


def test_a_token_secret_signs_in_until_its_account_is_gone(apiserver, tmp_path):
    secret = core("Secret", "t", type="kubernetes.io/service-account-token")
    secret["metadata"]["annotations"] = {"kubernetes.io/service-account.name": "robot"}
    apiserver.apply([core("ServiceAccount", "robot"), secret])
    data = apiserver.wait_for("secrets", "t", lambda found: found["data"])["data"]
    assert sorted(data) == ["ca.crt", "namespace", "token"]
    user = {"token": base64.b64decode(data["token"]).decode()}
    assert whoami(apiserver, tmp_path, user)["username"] == "system:serviceaccount:default:robot"
    apiserver.delete("sa", "robot")
    apiserver.wait_for("secrets", "t", deleted=True)
    with pytest.raises(AssertionError, match="Unauthorized"):
        whoami(apiserver, tmp_path, user)


def test_the_root_certificate_is_put_back(apiserver):
    data = apiserver.get("cm", "kube-root-ca.crt")["data"]
    assert data["ca.crt"].startswith("-----BEGIN CERTIFICATE")
    apiserver.patch("cm", "kube-root-ca.crt", {"data": {"ca.crt": "other"}})
    apiserver.wait_for("cm", "kube-root-ca.crt", {"data": data})
    apiserver.delete("cm", "kube-root-ca.crt")
    apiserver.wait_for("cm", "kube-root-ca.crt", {"data": data})


@pytest.mark.parametrize(("options", "count"), [({"nodes": 1}, 0), ({"service_account_admission": True}, 1)])
def test_by_default_the_root_certificate_is_published_only_where_pods_mount_it(options, count):
    with ApiServer(**options) as server:
        assert len(server.list("cm", "default")) == count
