"""Gives a new pod a service account, its token and its pull secrets. It runs only where the config asks for it."""

from collections.abc import Iterator

from apiserver.admission.plugin import Plugin
from apiserver.admission.refusal import refusal
from apiserver.apis.shared.pod.spec import containers, lasting_containers, projections
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.names import new_suffix
from apiserver.meta.problems import quote
from apiserver.meta.well_known import (
    MIRROR_ANNOTATION,
    MOUNTABLE_SECRETS_ANNOTATION,
    ROOT_CA_CONFIGMAP,
    SERVICE_ACCOUNT_PATH,
)

_VOLUME_PREFIX = "kube-api-access-"
# An hour and seven seconds, by which the token's issuer knows that it may extend the token's life.
_TOKEN_SECONDS = 3607


def _token_volume(name: str) -> Object:
    namespace = {"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}
    sources = [
        {"serviceAccountToken": {"expirationSeconds": _TOKEN_SECONDS, "path": "token"}},
        {"configMap": {"name": ROOT_CA_CONFIGMAP, "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [namespace]}},
    ]
    return {"name": name, "projected": {"sources": sources, "defaultMode": 0o644}}


def _mount_token(spec: Object) -> None:
    present = next((v["name"] for v in spec.get("volumes", ()) if v["name"].startswith(_VOLUME_PREFIX)), None)
    name = present or _VOLUME_PREFIX + new_suffix()
    lacking = [
        container
        for container in lasting_containers(spec)
        if all(mount["mountPath"] != SERVICE_ACCOUNT_PATH for mount in container.get("volumeMounts", ()))
    ]
    for container in lacking:
        container.setdefault("volumeMounts", []).append(
            {"name": name, "readOnly": True, "mountPath": SERVICE_ACCOUNT_PATH}
        )
    if lacking and not present:
        spec.setdefault("volumes", []).append(_token_volume(name))


def _secrets_used(spec: Object) -> Iterator[str]:
    yield from (volume["secret"].get("secretName", "") for volume in spec.get("volumes", ()) if "secret" in volume)
    for container in containers(spec):
        references = [at(variable, "valueFrom", "secretKeyRef") for variable in container.get("env", ())]
        references += [source.get("secretRef") for source in container.get("envFrom", ())]
        yield from (reference.get("name", "") for reference in references if reference)


def _pull_secrets(holder: Object) -> set[str]:
    return {reference.get("name", "") for reference in holder.get("imagePullSecrets", ())}


def _is_mirror(pod: Object) -> bool:
    return MIRROR_ANNOTATION in pod["metadata"].get("annotations", ())


def _needs_api_credentials(spec: Object) -> bool:
    projected = (source for volume in spec.get("volumes", ()) for source in projections(volume))
    uses_secrets = any(_secrets_used(spec)) or "imagePullSecrets" in spec
    return (
        "serviceAccountName" in spec or uses_secrets or any({"secret", "serviceAccountToken"} & {*s} for s in projected)
    )


class ServiceAccount(Plugin):
    @classmethod
    def is_wanted(cls, context: Context) -> bool:
        return context.config.service_account_admission

    async def mutate(self, attributes: Attributes) -> None:
        pod = attributes.new
        if not pod or attributes.old or attributes.subresource:
            return
        if _is_mirror(pod):
            return
        spec = pod["spec"]
        spec["serviceAccount"] = spec.setdefault("serviceAccountName", "default")
        account = await self._account(attributes, spec)
        if spec.get("automountServiceAccountToken", account.get("automountServiceAccountToken", True)):
            _mount_token(spec)
        if "imagePullSecrets" in account:
            spec.setdefault("imagePullSecrets", account["imagePullSecrets"])

    async def validate(self, attributes: Attributes) -> None:
        pod = attributes.new
        wanted = "ephemeralcontainers" if attributes.old else ""
        if not pod or attributes.subresource != wanted:
            return
        spec = pod["spec"]
        if _is_mirror(pod):
            if _needs_api_credentials(spec):
                raise refusal(attributes, "a mirror pod may not refer to service accounts or secrets")
            return
        account = await self._account(attributes, spec)
        if (at(account, "metadata", "annotations", MOUNTABLE_SECRETS_ANNOTATION) or "").lower() in ("true", "t", "1"):
            unlisted = {*_secrets_used(spec)} - {secret.get("name") for secret in account.get("secrets", ())}
            if unlisted := unlisted | (_pull_secrets(spec) - _pull_secrets(account)):
                name = account["metadata"]["name"]
                raise refusal(
                    attributes, f"service account {name} does not reference the secret {quote(min(unlisted))}"
                )

    async def _account(self, attributes: Attributes, spec: Object) -> Object:
        name = spec.get("serviceAccountName", "default")
        namespace = attributes.namespace
        if not (account := await self.context.client.recent("serviceaccounts", name, namespace)):
            why = f"error looking up service account {namespace}/{name}: serviceaccount {quote(name)} not found"
            raise refusal(attributes, why)
        return account
