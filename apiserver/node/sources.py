"""The objects from which a pod takes its environment and its files."""

import base64
from collections.abc import Iterator, Mapping
from itertools import chain

from apiserver.apis.shared.pod.spec import containers, projections
from apiserver.client.indexes import claim_names
from apiserver.client.protocols import Client
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.well_known import CLAIMS, ROOT_CA_CONFIGMAP

CONFIGMAPS = "configmaps"
SECRETS = "secrets"
ACCOUNTS = "serviceaccounts"
CERTIFICATE_REQUESTS = "podcertificaterequests.certificates.k8s.io"
TRUST_BUNDLES = "clustertrustbundles.certificates.k8s.io"


class ConfigError(Exception):
    """A pod names something that is not there, or asks for what cannot be. The message is for its status."""


class EnvironmentFileError(ConfigError):
    """A `fileKeyRef` cannot be read. Only the runtime finds that out, since it has the volume."""


class _Data(Mapping[str, bytes]):
    """A value is decoded only when it is read, so that checking a pod costs the same whatever its sources hold."""

    def __init__(self, texts: dict[str, str], encoded: dict[str, str | None]) -> None:
        self._texts = texts
        self._encoded = encoded

    def __getitem__(self, key: str) -> bytes:
        return self._texts[key].encode() if key in self._texts else base64.b64decode(self._encoded[key] or "")

    def __contains__(self, key: object) -> bool:
        return key in self._texts or key in self._encoded

    def __iter__(self) -> Iterator[str]:
        return chain(self._texts, self._encoded)

    def __len__(self) -> int:
        return len(self._texts) + len(self._encoded)


class Sources:
    def __init__(self, context: Context, client: Client) -> None:
        self._client = client
        self.minor_version = context.release.minor
        self._credentials = context.access.credentials
        self._has_admission = context.config.service_account_admission
        resources = (CONFIGMAPS, SECRETS, CLAIMS, ACCOUNTS, "nodes", CERTIFICATE_REQUESTS)
        self._informers = {name: context.informers.informer(name) for name in resources if context.release.serves(name)}
        has_bundles = context.release.serves(TRUST_BUNDLES)
        self.trust_bundles = context.informers.informer(TRUST_BUNDLES) if has_bundles else None

    def get(self, resource: str, name: str, namespace: str = "") -> Object | None:
        return self._informers[resource].get(name, namespace)

    def data(self, resource: str, reference: Object, pod: Object) -> Mapping[str, bytes]:
        """The keys of the ConfigMap or the Secret that a part of a pod's spec names. Raises ConfigError."""
        name = _name_in(reference)
        obj = self.get(resource, name, pod["metadata"]["namespace"])
        if obj is not None and resource == SECRETS:
            return _Data({}, obj.get("data", {}))
        if obj is not None:
            return _Data(obj.get("data", {}), obj.get("binaryData", {}))
        if (resource, name) == (CONFIGMAPS, ROOT_CA_CONFIGMAP):
            # A real cluster always has it. Here its controller may be off, which must not block every pod.
            return {"ca.crt": self._credentials.trust_pem if self._credentials else b""}
        if reference.get("optional"):
            return {}
        raise ConfigError(f'{resource.removesuffix("s")} "{name}" not found')

    def missing_pull_secrets(self, pod: Object) -> list[str]:
        names = (reference.get("name") for reference in pod["spec"].get("imagePullSecrets", ()))
        return [name for name in names if name and not self.get(SECRETS, name, pod["metadata"]["namespace"])]

    async def services(self, pod: Object) -> list[Object]:
        """The Services for which the pod's containers get environment variables."""
        services = await self._client.select("services", "default", fields="metadata.name=kubernetes")
        if pod["spec"].get("enableServiceLinks", True):
            services += await self._client.select("services", pod["metadata"]["namespace"])
        return services

    async def mounts_account(self, pod: Object) -> bool:
        """Whether service account admission would have given the pod its token, were it on."""
        name = pod["spec"].get("serviceAccountName", "default")
        account = await self._client.get("serviceaccounts", name, pod["metadata"]["namespace"])
        if account is None or self._has_admission:
            return False
        return bool(pod["spec"].get("automountServiceAccountToken", account.get("automountServiceAccountToken", True)))

    async def request_certificate(self, request: Object) -> str:
        """Returns the request's name, under which `get` finds it. Raises ApiError and ConfigError."""
        if CERTIFICATE_REQUESTS not in self._informers:
            raise ConfigError("they are not served by this cluster")
        name: str = (await self._client.create(CERTIFICATE_REQUESTS, request))["metadata"]["name"]
        await self._informers[CERTIFICATE_REQUESTS].sync()
        return name

    async def token(self, pod: Object, projection: Object) -> bytes:
        """A token of the pod's service account that ends with the pod. Raises ApiError."""
        metadata = pod["metadata"]
        spec = {
            "expirationSeconds": projection.get("expirationSeconds", 3600),
            "audiences": [projection["audience"]] if "audience" in projection else [],
        }
        # Without service account admission a pod may name no account, and then nothing can be bound to it.
        if "serviceAccountName" in pod["spec"]:
            bound = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]}
            spec["boundObjectRef"] = bound
        account = {"namespace": metadata["namespace"], "name": pod["spec"].get("serviceAccountName", "default")}
        request = await self._client.create("serviceaccounts", {"metadata": account, "spec": spec}, "token")
        token: str = request["status"]["token"]
        return token.encode()


def by_source(pod: Object) -> set[str]:
    """An index of pods, by `source_key` of each ConfigMap, Secret, claim and service account that they name."""
    namespace = pod["metadata"]["namespace"]
    return {source_key(resource, namespace, name) for resource, name in _named_sources(pod)}


def source_key(resource: str, namespace: str, name: str) -> str:
    """A pod may choose its trust bundles by their labels, so they all have one key."""
    return resource if resource == TRUST_BUNDLES else f"{resource}/{namespace}/{name}"


def _name_in(reference: Object) -> str:
    name: str = reference.get("secretName") or reference.get("name", "")
    return name


def _named_sources(pod: Object) -> Iterator[tuple[str, str]]:
    for name in claim_names(pod):
        yield CLAIMS, name
    if "serviceAccountName" in pod["spec"]:
        yield ACCOUNTS, pod["spec"]["serviceAccountName"]
    holders = []
    for volume in pod["spec"].get("volumes", ()):
        holders += [volume, *projections(volume)]
    for container in containers(pod["spec"]):
        holders += container.get("envFrom", ())
        holders += [variable["valueFrom"] for variable in container.get("env", ()) if "valueFrom" in variable]
    for holder in holders:
        if "clusterTrustBundle" in holder:
            yield TRUST_BUNDLES, ""
        for field in ("configMap", "configMapRef", "configMapKeyRef"):
            if field in holder:
                yield CONFIGMAPS, _name_in(holder[field])
        for field in ("secret", "secretRef", "secretKeyRef"):
            if field in holder:
                yield SECRETS, _name_in(holder[field])
