"""SelfSubjectAccessReviews: whether the caller may make a request."""

from apiserver.apis.authorization.subjectaccessreviews import AccessReview
from apiserver.meta import Object
from apiserver.meta.users import User
from apiserver.registry.calls import Call
from apiserver.registry.strategy import Strategy


class _SelfReview(AccessReview):
    def subject(self, spec: Object, call: Call) -> User:
        return call.user


class SelfSubjectAccessReviews(Strategy):
    action = _SelfReview()


STRATEGY = SelfSubjectAccessReviews
