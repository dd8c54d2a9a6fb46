"""Answers 403 unless the user has the right to do what the request asks."""

from collections.abc import Awaitable

from apiserver.auth.access import Access, enforce
from apiserver.auth.authentication import is_public
from apiserver.auth.identities import ANONYMOUS
from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.meta.users import ADMIN


def with_authorization(handler: Handler, access: Access) -> Handler:
    def handle(request: Request) -> Awaitable[Response]:
        if not request.audit and (request.user is ADMIN or access.allows_as_master(request.user, request.info)):
            return handler(request)
        return after_authorizing(request)

    async def after_authorizing(request: Request) -> Response:
        user = request.user
        needs_no_right = user is ADMIN or (user is ANONYMOUS and access.is_roles_only and is_public(request.info))
        if request.audit:
            decision = await access.authorize(user, request.info)
            notes = request.audit.annotations
            is_allowed = decision.allowed or needs_no_right
            if decision.error and not is_allowed:
                notes["authorization.k8s.io/reason"] = "internal error"
            else:
                notes["authorization.k8s.io/decision"] = "allow" if is_allowed else "forbid"
                notes["authorization.k8s.io/reason"] = decision.reason
            if not needs_no_right:
                enforce(decision, user, request.info)
        elif not needs_no_right:
            await access.demand(user, request.info)
        return await handler(request)

    return handle
