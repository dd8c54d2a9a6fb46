"""Converts custom resources from one version to another: by renaming the version, or through a webhook."""

import asyncio
import uuid
from collections.abc import Callable
from typing import Any

from apiserver.catalog.scalars import MismatchError
from apiserver.client.outbound import CallError, Outbound
from apiserver.codec import json
from apiserver.crds.resources.defaulting import Room
from apiserver.crds.resources.pruning import Dropped
from apiserver.crds.resources.resources import CustomResource
from apiserver.meta import Object, errors
from apiserver.meta.metadata import template_metadata
from apiserver.registry.conversion import Conversion
from apiserver.registry.subresources import carry_over

_TIMEOUT_SECONDS = 30
_LARGEST_ON_THE_LOOP = 384 << 10
REVIEW_VERSIONS = ("v1", "v1beta1")


class CustomConversion(Conversion):
    def __init__(self, resource: CustomResource, outbound: Outbound) -> None:
        self._resource = resource
        self._outbound = outbound

    async def from_stored(self, objects: list[Object], api_version: str) -> list[Object]:
        return await _convert(objects, self._resource, self._outbound)

    async def unpruned(self, objects: list[Object], api_version: str) -> list[Object]:
        return await _convert(objects, self._resource, self._outbound, prunes=False)

    async def to_stored(self, obj: Object) -> Object:
        """With the defaults that a read would add, since the writer is answered with these very bytes."""
        stored = self._resource.family.stored
        if stored.api_version != self._resource.api_version:
            (obj,) = await _convert([obj], stored, self._outbound)
        elif "status" in obj or not stored.compiled.has_default_status:
            return obj
        else:
            obj = json.deep_copy(obj)
        stored.compiled.default(obj, Room())
        return obj


async def _convert(
    objects: list[Object], target: CustomResource, outbound: Outbound, *, prunes: bool = True
) -> list[Object]:
    """New objects, pruned by the target's schema. Unpruned ones share their parts with the originals."""
    conversion = target.family.definition.spec.conversion
    try:
        if conversion.get("strategy") != "Webhook":
            return await _computed(objects, lambda: [_renamed(obj, target, prunes) for obj in objects])
        converted = await _review(conversion["webhook"], objects, target.api_version, outbound)
        pairs = zip(converted, objects, strict=True)
        return await _computed(converted, lambda: [_accept(new, old, target, prunes) for new, old in pairs])
    except (CallError, MismatchError) as error:
        source = f"{objects[0]['apiVersion']}, Kind={target.kind}"
        raise errors.ApiError(500, "", f"conversion webhook for {source} failed: {error}") from None


async def _computed(objects: list[Any], work: Callable[[], list[Object]]) -> list[Object]:
    """Work on large objects is done in a thread."""
    return await asyncio.to_thread(work) if len(json.encode(objects)) > _LARGEST_ON_THE_LOOP else work()


def _renamed(obj: Object, target: CustomResource, prunes: bool) -> Object:
    renamed = {**obj, "apiVersion": target.api_version}
    return target.compiled.prune_stored(renamed) if prunes else renamed


async def _review(webhook: Object, objects: list[Object], api_version: str, outbound: Outbound) -> list[Any]:
    version = next((name for name in webhook["conversionReviewVersions"] if name in REVIEW_VERSIONS), "v1")
    envelope = {"kind": "ConversionReview", "apiVersion": f"apiextensions.k8s.io/{version}"}
    request = {"uid": str(uuid.uuid4()), "desiredAPIVersion": api_version, "objects": objects}
    answer = await outbound.post(webhook["clientConfig"], {**envelope, "request": request}, _TIMEOUT_SECONDS)
    response = answer.get("response")
    result = response.get("result") if type(response) is dict else None
    if type(response) is not dict or type(result) is not dict:
        raise CallError("its answer has no response with a result")
    is_echoed = response.get("uid") == request["uid"] and all(answer.get(key) == envelope[key] for key in envelope)
    if version == "v1" and not is_echoed:
        raise CallError("its answer does not have the kind, apiVersion and uid of the request")
    if result.get("status") != "Success":
        raise CallError(str(result.get("message") or "its result is not Success"))
    converted = response.get("convertedObjects")
    if type(converted) is not list or len(converted) != len(objects):
        raise CallError(f"it must return {len(objects)} objects")
    return converted


def _accept(converted: Any, original: Object, target: CustomResource, prunes: bool) -> Object:
    """Of the metadata, a webhook may change only the labels and the annotations."""
    obj: Object = target.compiled.prune(converted, Dropped()) if type(converted) is dict else {}
    if (obj.get("apiVersion"), obj.get("kind")) != (target.api_version, target.kind) or "metadata" not in obj:
        raise CallError(f"it must return a {target.kind} of {target.api_version}, with its metadata")
    returned = obj["metadata"]
    obj["metadata"] = dict(original["metadata"])
    for name in ("name", "namespace", "uid"):
        if returned.get(name) != obj["metadata"].get(name):
            raise CallError(f"it must not change the {name}")
    for problem in template_metadata(returned):
        raise CallError(f"metadata.{problem.field}: {problem.message}")
    carry_over(obj["metadata"], returned, "labels", "annotations")
    return obj if prunes else {**converted, "metadata": obj["metadata"]}
