"""Keeps the server's certificate authority in the ConfigMap kube-root-ca.crt of every namespace."""

from apiserver.controllers.in_every_namespace import InEveryNamespace
from apiserver.meta import Object
from apiserver.meta.well_known import ROOT_CA_CONFIGMAP

_DESCRIPTION = "The certificate authority with which a pod can verify the API server."


class RootCaCertPublisher(InEveryNamespace):
    component = "root-ca-cert-publisher"
    kept_resource = "configmaps"
    kept_name = ROOT_CA_CONFIGMAP

    def wanted(self, namespace: str) -> Object:
        credentials = self.context.access.credentials
        metadata = {**super().wanted(namespace)["metadata"], "annotations": {"kubernetes.io/description": _DESCRIPTION}}
        # With --plain-http there is no authority. Pods that mount the key still need it to be there.
        return {"metadata": metadata, "data": {"ca.crt": credentials.trust_pem.decode() if credentials else ""}}


CONTROLLERS = (RootCaCertPublisher,)
