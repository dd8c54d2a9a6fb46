"""SelfSubjectReviews: who the caller is."""

from apiserver.auth.identities import user_info
from apiserver.meta import Object
from apiserver.meta.times import timestamp
from apiserver.registry.calls import Call
from apiserver.registry.strategy import Context, Strategy
from apiserver.registry.subresources import Action


class _Review(Action):
    async def run(self, body: Object, call: Call, context: Context) -> Object:
        metadata = {"creationTimestamp": timestamp(context.clock.now())}
        return {**body, "metadata": metadata, "status": {"userInfo": user_info(call.user)}}


class SelfSubjectReviews(Strategy):
    action = _Review()


STRATEGY = SelfSubjectReviews
