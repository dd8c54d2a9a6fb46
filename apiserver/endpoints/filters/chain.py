"""The filters, in the order in which a request passes them.

A filter that has nothing to wait for is a plain function, which returns the next handler's awaitable as it is.
It turns to a coroutine only for a request that must wait, or whose response it must see.
"""

from collections.abc import Callable
from functools import partial

from apiserver.endpoints.filters.absent_apis import with_absent_apis
from apiserver.endpoints.filters.aggregation import with_aggregation
from apiserver.endpoints.filters.audit import with_audit, with_failed_authentication_audit
from apiserver.endpoints.filters.authentication import with_authentication
from apiserver.endpoints.filters.authorization import with_authorization
from apiserver.endpoints.filters.body import with_body
from apiserver.endpoints.filters.cross_site import with_cross_site_check
from apiserver.endpoints.filters.faults import with_faults
from apiserver.endpoints.filters.flow_control import with_flow_control
from apiserver.endpoints.filters.impersonation import with_impersonation
from apiserver.endpoints.filters.journal import with_author, with_used_rights
from apiserver.endpoints.filters.max_in_flight import with_max_in_flight
from apiserver.endpoints.filters.outcome import with_outcome
from apiserver.endpoints.filters.request_info import with_request_info
from apiserver.endpoints.filters.routing import with_routing
from apiserver.endpoints.filters.websocket_watches import with_websocket_watches
from apiserver.endpoints.messages import Handler
from apiserver.endpoints.parts import Parts


def with_filters(handler: Handler, parts: Parts) -> Handler:
    """A filter that the server's settings leave no work for returns the handler that it was given."""
    filters: list[Callable[[Handler], Handler]] = [
        with_request_info,
        # The filters below this one refuse a request by raising ApiError.
        partial(
            with_outcome,
            observer=parts.observer,
            supervisor=parts.registry.feed.supervisor,
            unseen_warnings=parts.config.unseen_warnings,
        ),
        partial(with_cross_site_check, config=parts.config),
        partial(with_failed_authentication_audit, auditor=parts.auditor),
        partial(with_authentication, access=parts.access),
        partial(with_audit, auditor=parts.auditor),
        partial(with_impersonation, access=parts.access),
        partial(with_flow_control, flow_control=parts.flow_control, registry=parts.registry),
        partial(with_max_in_flight, config=parts.config),
        partial(with_authorization, access=parts.access),
        partial(with_used_rights, journal=parts.journal),
        partial(with_aggregation, aggregator=parts.aggregator),
        partial(with_absent_apis, release=parts.registry.release),
        partial(with_routing, registry=parts.registry),
        with_body,
        with_websocket_watches,
        partial(with_faults, injector=parts.injector),
        partial(with_author, journal=parts.journal),
    ]
    for wrap in reversed(filters):
        handler = wrap(handler)
    return handler
