"""Impersonation: lets a user act as another, if it has that permission."""

from collections.abc import Awaitable

from apiserver.auth import impersonation
from apiserver.auth.access import Access
from apiserver.auth.constrained_impersonation import impersonate_in, modes_for
from apiserver.auth.identities import ANONYMOUS
from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.meta.errors import ApiError
from apiserver.meta.users import User


def with_impersonation(handler: Handler, access: Access) -> Handler:
    def handle(request: Request) -> Awaitable[Response]:
        if request.head.may_impersonate and request.user is not ANONYMOUS:
            return after_impersonating(request)
        return handler(request)

    async def after_impersonating(request: Request) -> Response:
        if wanted := impersonation.wanted_user(request.header_list):
            request.user, constraint = await _impersonate(request, access, wanted)
            if request.audit:
                request.audit.impersonated = request.user
                request.audit.impersonation_constraint = constraint
        return await handler(request)

    return handle


async def _impersonate(request: Request, access: Access, wanted: User) -> tuple[User, str]:
    """The user, and the constrained verb that allowed it, if one did. Raises the 403 of the narrowest mode."""
    caller = request.user
    refusals = []
    for mode in modes_for(caller, wanted) if access.features.has("ConstrainedImpersonation") else ():
        try:
            return await impersonate_in(mode, access, caller, wanted, request.info), f"impersonate:{mode}"
        except ApiError as error:
            refusals.append(error)
    try:
        for right in impersonation.unconstrained_rights(wanted):
            await access.require(caller, right)
    except ApiError as error:
        raise (refusals[0] if refusals else error) from None
    return impersonation.as_impersonated(wanted), ""
