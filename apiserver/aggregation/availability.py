"""Checks each APIService's extension server, and keeps its Available condition up to date."""

import asyncio
import logging

from apiserver.aggregation.aggregator import Aggregator, Offer
from apiserver.aggregation.offers import fetch_offer
from apiserver.apis.apiregistration.initial import API_SERVICES, LOCAL
from apiserver.client.objects import key_of
from apiserver.client.protocols import Key
from apiserver.client.writes import save
from apiserver.config import StartupError
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.conditions import with_condition
from apiserver.meta.errors import ApiError
from apiserver.meta.well_known import ENDPOINT_SLICES, SERVICE_NAME_LABEL

log = logging.getLogger(__name__)
# As upstream: the timeout of a check, and the interval at which one that passed is repeated.
CHECK_SECONDS = 5
RECHECK_SECONDS = 30
# Short, since no watch event says that an extension server has come up, and a test may be waiting for it.
_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 5
_AUTHENTICATION = {"namespace": "kube-system", "name": "extension-apiserver-authentication"}
_PASSED = {"type": "Available", "status": "True", "reason": "Passed", "message": "all checks passed"}


class _UnavailableError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        self.condition = {"type": "Available", "status": "False", "reason": reason, "message": message}


class AvailabilityController(Controller):
    resource = API_SERVICES
    component = "apiservice-availability"
    field_manager = "kube-apiserver"

    def __init__(self, context: Context, aggregator: Aggregator) -> None:
        super().__init__(context)
        self._aggregator = aggregator
        self._retry_seconds: dict[Key, float] = {}
        self._watches_services = False

    async def prepare(self) -> None:
        # Without these flags the ConfigMap waits for the first extension server, since it needs a new CA.
        if self.context.config.request_header:
            await self._publish_authentication()

    def on_change(self, old: Object | None, new: Object | None) -> None:
        """Ignores a change of status alone. Two servers on one store that disagree would otherwise write in a loop."""
        if old and new and old["spec"] == new["spec"]:
            return
        for obj in (old, new):
            if obj and "service" in obj["spec"]:
                self.queue.add(key_of(obj))

    async def reconcile(self, obj: Object) -> None:
        key = key_of(obj)
        if "service" not in obj["spec"]:
            await self.forget(key)
            await self._report(obj, LOCAL)
            return
        self._watch_services()
        await self._publish_authentication()
        try:
            offer = await self._check(obj)
        except _UnavailableError as error:
            self._aggregator.note_offer(obj["metadata"]["name"], None)
            await self._report(obj, error.condition)
            delay = self._retry_seconds.get(key, _FIRST_RETRY_SECONDS)
            self._retry_seconds[key] = min(2 * delay, _LONGEST_RETRY_SECONDS)
        else:
            self._aggregator.note_offer(obj["metadata"]["name"], offer)
            await self._report(obj, _PASSED)
            self._retry_seconds.pop(key, None)
            delay = RECHECK_SECONDS
        self.queue.requeue_after(key, delay)

    async def forget(self, key: Key) -> None:
        self._retry_seconds.pop(key, None)
        self._aggregator.note_offer(key[1], None)

    def _watch_services(self) -> None:
        """Services are watched only from the first APIService that names one, since most clusters have none."""
        if not self._watches_services:
            self._watches_services = True
            self.watch("services", self._on_service)
            self.watch(ENDPOINT_SLICES, self._on_service)

    def _on_service(self, old: Object | None, new: Object | None) -> None:
        metadata = (new or old or {})["metadata"]
        names = (metadata["name"], metadata.get("labels", {}).get(SERVICE_NAME_LABEL))
        for api_service in self._aggregator.naming_a_service():
            reference = api_service["spec"]["service"]
            if reference["namespace"] == metadata["namespace"] and reference["name"] in names:
                self.queue.add(key_of(api_service))

    async def _publish_authentication(self) -> None:
        if self.context.config.read_only:
            return
        try:
            data = self._aggregator.extensions.authentication_settings()
            stored = await self.client.get("configmaps", _AUTHENTICATION["name"], _AUTHENTICATION["namespace"])
            if stored is None:
                await self.client.create("configmaps", {"metadata": _AUTHENTICATION, "data": data})
            else:
                await save(self.client, "configmaps", stored, {**stored, "data": data})
        except (ApiError, StartupError) as error:
            # A webhook that the extension server itself serves may refuse it. The next check tries again.
            log.warning("cannot publish %s: %s", _AUTHENTICATION["name"], error)

    async def _report(self, obj: Object, condition: Object) -> None:
        if not self.context.config.read_only:
            conditions = with_condition(obj.get("status", {}).get("conditions", []), condition, self.clock.now())
            await self.client.update_status(self.resource, obj, {"conditions": conditions})

    async def _check(self, obj: Object) -> Offer:
        spec = obj["spec"]
        extensions = self._aggregator.extensions
        if not extensions.mapped_url(obj):
            await self._check_service(spec["service"])
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                return await fetch_offer(*extensions.locate(obj), f"{spec.get('group', '')}/{spec['version']}")
        except (ApiError, OSError, StartupError) as error:
            where = extensions.mapped_url(obj) or _title(spec["service"])
            message = f"failing or missing response from {where}: {str(error) or 'timed out'}"
            raise _UnavailableError("FailedDiscoveryCheck", message) from None

    async def _check_service(self, reference: Object) -> None:
        namespace = reference["namespace"]
        name = reference["name"]
        number = reference["port"]
        title = _title(reference)
        service = self.informers.informer("services").get(name, namespace)
        if service is None:
            raise _UnavailableError("ServiceNotFound", f"{title} is not present")
        if service["spec"]["type"] == "ExternalName":
            return
        port_names = [port.get("name", "") for port in service["spec"].get("ports", ()) if port["port"] == number]
        if not port_names:
            raise _UnavailableError("ServicePortError", f"{title} is not listening on port {number}")
        slices = await self.client.select(ENDPOINT_SLICES, namespace, labels=f"{SERVICE_NAME_LABEL}={name}")
        if not slices:
            raise _UnavailableError("EndpointsNotFound", f"cannot find endpointslices for {title}")
        if not any(_is_ready_at(each, port_names[0]) for each in slices):
            message = f'endpointslices for {title} have no addresses with port name "{port_names[0]}"'
            raise _UnavailableError("MissingEndpoints", message)


def _title(reference: Object) -> str:
    return f'service/{reference["name"]} in "{reference["namespace"]}"'


def _is_ready_at(endpoint_slice: Object, port_name: str) -> bool:
    has_port = any(port.get("name", "") == port_name for port in endpoint_slice.get("ports") or ())
    endpoints = endpoint_slice.get("endpoints") or ()
    return has_port and any(endpoint.get("conditions", {}).get("ready", True) for endpoint in endpoints)
