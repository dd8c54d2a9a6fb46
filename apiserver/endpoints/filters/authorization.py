"""Answers 403 unless the user has the right to do what the request asks."""

from apiserver.auth.access import Access
from apiserver.auth.authentication import is_public
from apiserver.auth.identities import ANONYMOUS
from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.meta.users import ADMIN


def with_authorization(handler: Handler, access: Access) -> Handler:
    async def handle(request: Request) -> Response:
        needs_no_right = request.user is ADMIN or (request.user is ANONYMOUS and is_public(request.info))
        if request.audit:
            is_allowed, reason = await access.decide(request.user, request.info)
            is_allowed = is_allowed or needs_no_right
            request.audit.annotations["authorization.k8s.io/decision"] = "allow" if is_allowed else "forbid"
            request.audit.annotations["authorization.k8s.io/reason"] = reason
        if not needs_no_right:
            await access.demand(request.user, request.info)
        return await handler(request)

    return handle
