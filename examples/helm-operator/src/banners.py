"""Keeps a ConfigMap for each Banner, and refuses a Banner that has an insecure link."""

import kopf
import kubernetes

BANNERS = ("example.test", "v1", "banners")


@kopf.on.startup()
def configure(settings, **_):
    kubernetes.config.load_incluster_config()
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.admission.server = kopf.WebhookServer(
        addr="0.0.0.0", port=9443, certfile="/certs/tls.crt", pkeyfile="/certs/tls.key"
    )


# The handler's id is the path in the chart's ValidatingWebhookConfiguration.
@kopf.on.validate(*BANNERS, id="links")
def check_links(spec, **_):
    if "http://" in spec["text"]:
        raise kopf.AdmissionError("a banner's links must use https", code=422)


@kopf.on.create(*BANNERS)
def publish(name, namespace, spec, **_):
    page = {"metadata": {"name": name}, "data": {"banner.txt": spec["text"]}}
    kopf.append_owner_reference(page)
    kubernetes.client.CoreV1Api().create_namespaced_config_map(namespace, page)
