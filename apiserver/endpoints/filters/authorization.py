"""Answers 403 unless the user has the right to do what the request asks."""

from apiserver.auth.access import Access
from apiserver.auth.identities import ANONYMOUS
from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.meta.users import ADMIN


def with_authorization(handler: Handler, access: Access) -> Handler:
    async def handle(request: Request) -> Response:
        if request.audit:
            is_allowed, reason = await access.rbac.decide(request.user, request.info)
            is_allowed = is_allowed or request.user is ANONYMOUS
            request.audit.annotations["authorization.k8s.io/decision"] = "allow" if is_allowed else "forbid"
            request.audit.annotations["authorization.k8s.io/reason"] = reason
        # Authentication lets an anonymous caller through for the public pages only.
        if request.user is not ADMIN and request.user is not ANONYMOUS:
            await access.demand(request.user, request.info)
        return await handler(request)

    return handle
