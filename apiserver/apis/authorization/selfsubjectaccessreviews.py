"""SelfSubjectAccessReviews: whether the caller may make a request."""

from apiserver.apis.authorization.subjectaccessreviews import AccessReview
from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.users import User
from apiserver.registry.strategy import Strategy


class _SelfReview(AccessReview):
    def subject(self, spec: Object, attributes: Attributes) -> User:
        return attributes.user


class SelfSubjectAccessReviews(Strategy):
    action = _SelfReview()


STRATEGY = SelfSubjectAccessReviews
