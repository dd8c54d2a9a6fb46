"""A webhook's `url` may name an address of the cluster. The call must then stay off the machine's network.

The ranges here are on loopback, so that a call which missed the cluster would still not leave this machine.
"""

import asyncio
from ipaddress import ip_address
from urllib.parse import urlsplit

import pytest
from cryptography import x509

from apiserver.testing import ApiError
from tests.node.support import pod
from tests.support.certificates import IS_AUTHORITY, LOOPBACK, Certificate
from tests.support.serving import served
from tests.support.webhooks import serving_webhooks
from tests.support.workloads import core


def webhook_for_secrets(client_config):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}
    hook = {"name": "a.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [rule]}
    return {
        **core("ValidatingWebhookConfiguration", "hooks"),
        "apiVersion": "admissionregistration.k8s.io/v1",
        "webhooks": [{**hook, "clientConfig": client_config}],
    }


@pytest.mark.apiserver(nodes=1)
async def test_a_pods_address_leads_to_the_pod(apiserver, tmp_path):
    async def refuse(request):
        return {"allowed": False, "status": {"message": "not today"}}

    node = core("Node", "own", spec={"podCIDRs": ["127.77.0.0/24"]})
    node["metadata"]["labels"] = {"apiserver.test/simulated": "true"}
    apiserver.apply(node)
    await apiserver.async_wait_for("nodes", "own", "Ready")
    apiserver.apply(pod(nodeName="own"))
    address = (await apiserver.async_wait_for("pods", "p", "Ready"))["status"]["podIP"]
    assert ip_address(address).is_loopback

    authority = Certificate("CN=authority", *IS_AUTHORITY)
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
    files = [
        authority.write(tmp_path, "ca")[0],
        *Certificate("CN=hook", names, issuer=authority).write(tmp_path, "hook"),
    ]
    async with serving_webhooks(tmp_path, files) as hooks:
        hooks.add("refuse", refuse)
        port = urlsplit(hooks.url).port
        apiserver.script(name="p", ports={port: port})
        apiserver.apply(webhook_for_secrets({"url": f"https://{address}:{port}/refuse", "caBundle": hooks.bundle}))
        with pytest.raises(ApiError, match="not today"):
            await asyncio.to_thread(apiserver.apply, core("Secret", "s"))


async def test_a_cluster_ip_leads_to_the_services_endpoints():
    async with served(service_cluster_ip_range="127.78.0.0/24") as api:
        default = "/api/v1/namespaces/default"
        service = await api.post(f"{default}/services", core("Service", "hooks", spec={"ports": [{"port": 9443}]}))
        await api.post(f"{default}/endpoints", core("Endpoints", "hooks"))
        webhook = webhook_for_secrets({"url": f"https://{service['spec']['clusterIP']}:9443/"})
        await api.post("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", webhook)
        refusal = await api.post(f"{default}/secrets", core("Secret", "s"), expect=500)
        assert 'no endpoints available for service "hooks"' in refusal["message"]


async def test_a_mapped_services_certificate_may_name_the_host_or_the_service(tmp_path):
    async def allow(request):
        return {"allowed": True}

    def show(*names):
        hooks.tls.load_cert_chain(*Certificate("CN=hook", *names, issuer=authority).write(tmp_path, "hook"))

    async def names_asked_for(expect=201):
        asked = []
        hooks.tls.sni_callback = lambda connection, name, context: asked.append(name)
        secret = {"metadata": {"generateName": "s"}}
        await api.post("/api/v1/namespaces/default/secrets", secret, expect=expect)
        return asked

    authority = Certificate("CN=authority", *IS_AUTHORITY)
    serving = Certificate("CN=hook", LOOPBACK, issuer=authority)
    files = [authority.write(tmp_path, "ca")[0], *serving.write(tmp_path, "hook")]
    async with serving_webhooks(tmp_path, files) as hooks, served(services={"default/hooks": hooks.url}) as api:
        hooks.add("allow", allow)
        hooks.keeps_connections = False
        service = {"namespace": "default", "name": "hooks", "path": "/allow"}
        webhook = webhook_for_secrets({"service": service, "caBundle": hooks.bundle})
        await api.post("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", webhook)
        assert await names_asked_for() == ["hooks.default.svc", None]
        assert await names_asked_for() == [None]
        show(x509.SubjectAlternativeName([x509.DNSName("hooks.default.svc")]))
        assert await names_asked_for() == [None, "hooks.default.svc"]
        assert await names_asked_for() == ["hooks.default.svc"]
        show(x509.SubjectAlternativeName([x509.DNSName("other.default.svc")]))
        await names_asked_for(expect=500)


@pytest.mark.apiserver(nodes=1)
def test_an_address_of_the_cluster_at_which_no_pod_runs_is_not_dialled(apiserver):
    node = core("Node", "own", spec={"podCIDRs": ["127.77.0.0/24"]})
    node["metadata"]["labels"] = {"apiserver.test/simulated": "true"}
    apiserver.apply({**node, "status": {"addresses": [{"type": "InternalIP", "address": "127.79.0.2"}]}})
    apiserver.wait_for("nodes", "own", "Ready")
    apiserver.script(name="p", exit_code=0)
    apiserver.apply(pod(nodeName="own", restartPolicy="Never"))
    ended = apiserver.wait_for("pods", "p", {"status": {"phase": "Succeeded"}})
    for address, why in ((ended["status"]["podIP"], "is not running"), ("127.79.0.2", "is simulated")):
        assert ip_address(address).is_loopback
        apiserver.apply(webhook_for_secrets({"url": f"https://{address}:9443/"}))
        with pytest.raises(ApiError, match=f"has this address, and {why}"):
            apiserver.apply(core("Secret", "s"))
