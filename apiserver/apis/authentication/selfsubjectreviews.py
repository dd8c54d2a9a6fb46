"""SelfSubjectReviews: who the caller is."""

from apiserver.attributes import Attributes
from apiserver.auth.identities import user_info
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.times import timestamp
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Action


class _Review(Action):
    async def run(self, body: Object, attributes: Attributes, context: Context) -> Object:
        metadata = {"creationTimestamp": timestamp(context.clock.now())}
        return {**body, "metadata": metadata, "status": {"userInfo": user_info(attributes.user)}}


class SelfSubjectReviews(Strategy):
    action = _Review()


STRATEGY = SelfSubjectReviews
