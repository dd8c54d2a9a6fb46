"""LocalSubjectAccessReviews: whether a user may make a request in one namespace."""

from apiserver.apis.authorization.subjectaccessreviews import AccessReview
from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.problems import Problems, invalid
from apiserver.registry.strategy import Strategy


class _LocalReview(AccessReview):
    def validate(self, body: Object, attributes: Attributes) -> Problems:
        yield from super().validate(body, attributes)
        spec = body["spec"]
        if "nonResourceAttributes" in spec:
            yield invalid("spec.nonResourceAttributes", spec["nonResourceAttributes"], "a path is in no namespace")
        if (
            "resourceAttributes" in spec
            and (asked := spec["resourceAttributes"].get("namespace", "")) != attributes.namespace
        ):
            yield invalid("spec.resourceAttributes.namespace", asked, "must match metadata.namespace")


class LocalSubjectAccessReviews(Strategy):
    action = _LocalReview()


STRATEGY = LocalSubjectAccessReviews
