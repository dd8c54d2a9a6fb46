"""TokenReviews: whose a token is."""

from apiserver.attributes import Attributes
from apiserver.auth.identities import user_info
from apiserver.auth.tokens import TokenError
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Action


class _Review(Action):
    async def run(self, body: Object, attributes: Attributes, context: Context) -> Object:
        spec = body["spec"]
        if "token" not in spec:
            raise errors.bad_request("a TokenReview needs spec.token")
        try:
            user, audiences = await context.access.bearer.verify(spec["token"], spec.get("audiences", ()))
        except TokenError as error:
            return {**body, "status": {"user": {}, "error": ": ".join(("invalid bearer token", *error.args))}}
        return {**body, "status": {"authenticated": True, "user": user_info(user), "audiences": audiences}}


class TokenReviews(Strategy):
    action = _Review()


STRATEGY = TokenReviews
