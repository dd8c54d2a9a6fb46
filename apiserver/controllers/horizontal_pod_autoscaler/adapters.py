"""Reads custom and external metrics from their adapter, which is an extension server with an APIService.

The requests are those of upstream's k8s.io/metrics/pkg/client.
"""

import asyncio
from fractions import Fraction
from urllib.parse import quote, urlencode

import msgspec

from apiserver.aggregation.documents import fetch_document
from apiserver.aggregation.extensions import Extensions
from apiserver.config import StartupError
from apiserver.context import Context
from apiserver.controllers.horizontal_pod_autoscaler.proposals import MetricError
from apiserver.meta import Object
from apiserver.meta.conditions import is_true
from apiserver.meta.errors import ApiError
from apiserver.meta.quantity import amount
from apiserver.meta.selectors import selector_text
from apiserver.meta.users import User

_API_SERVICES = "apiservices.apiregistration.k8s.io"
# Each API's versions, the preferred one first.
_VERSIONS = {"custom": ("v1beta2", "v1beta1"), "external": ("v1beta1",)}
_AUTOSCALER = User(
    "system:serviceaccount:kube-system:horizontal-pod-autoscaler",
    ("system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"),
)
_PATIENCE_SECONDS = 10
# Upstream holds a value in 64 bits, as thousandths.
_LARGEST_VALUE = Fraction(2**63 - 1, 1000)


class _Described(msgspec.Struct, frozen=True):
    name: str = ""


class _Item(msgspec.Struct, rename="camel"):
    value: str | int | float
    described_object: _Described = _Described()


class _List(msgspec.Struct):
    items: list[_Item] | None = None


class Adapters:
    """Each method raises MetricError. A `metric` has a name, and perhaps a selector."""

    def __init__(self, context: Context) -> None:
        self._client = context.client
        self._extensions = Extensions(context)

    async def external(self, namespace: str, metric: Object) -> Fraction:
        """The sum of the series that the metric selects."""
        values = await self._read("external", [namespace, metric["name"]], labelSelector=_selector_of(metric))
        return sum((value for _, value in values), Fraction())

    async def of_pods(self, namespace: str, metric: Object, selector: str) -> dict[str, Fraction]:
        """By the name of each pod."""
        path = [namespace, "pods", "*", metric["name"]]
        return dict(await self._read("custom", path, labelSelector=selector, metricLabelSelector=_selector_of(metric)))

    async def of_object(self, namespace: str, source: Object) -> Fraction:
        path = [namespace, *self._path_of(source["describedObject"]), source["metric"]["name"]]
        values = await self._read("custom", path, metricLabelSelector=_selector_of(source["metric"]))
        if len(values) > 1:
            raise MetricError(f"the custom metrics API returned {len(values)} results for one object")
        return values[0][1]

    def _path_of(self, reference: Object) -> list[str]:
        group = reference.get("apiVersion", "").rpartition("/")[0]
        # It stands for the autoscaler's own namespace, whatever its name.
        if (group, reference["kind"]) == ("", "Namespace"):
            return ["metrics"]
        for resource in self._client.catalog:
            if (resource.group, resource.kind) == (group, reference["kind"]):
                return [resource.name, reference["name"]]
        raise MetricError(f'no matches for kind "{reference["kind"]}" in group "{group}"')

    async def _read(self, api: str, path: list[str], **selectors: str) -> list[tuple[str, Fraction]]:
        """Each value after the name of the object that it describes. There is at least one."""
        api_service = await self._api_service(api)
        root = "/apis/{group}/{version}/namespaces".format(**api_service["spec"])
        target = "/".join([root, *(quote(segment, safe="*") for segment in path)])
        if query := urlencode({name: text for name, text in selectors.items() if text}):
            target += f"?{query}"
        try:
            backend, prefix = self._extensions.locate(api_service)
            async with asyncio.timeout(_PATIENCE_SECONDS):
                document = await fetch_document(backend, prefix + target, _AUTOSCALER)
            items = msgspec.json.decode(document, type=_List).items or []
            values = [(item.described_object.name, _bounded(amount(str(item.value)))) for item in items]
        except (ApiError, OSError, StartupError, ValueError, RecursionError, msgspec.DecodeError) as error:
            raise MetricError(f"unable to fetch metrics from {api} metrics API: {str(error) or 'timed out'}") from None
        if not values:
            raise MetricError(f"no metrics returned from {api} metrics API")
        return values

    async def _api_service(self, api: str) -> Object:
        for version in _VERSIONS[api]:
            found = await self._client.get(_API_SERVICES, f"{version}.{api}.metrics.k8s.io")
            if found and "service" in found["spec"] and is_true(found, "Available"):
                return found
        raise MetricError(f"unable to fetch metrics: no adapter for {api}.metrics.k8s.io is available")


def _selector_of(metric: Object) -> str:
    return selector_text(metric.get("selector") or {})


def _bounded(value: Fraction) -> Fraction:
    return max(-_LARGEST_VALUE, min(value, _LARGEST_VALUE))
