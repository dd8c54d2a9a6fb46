"""MutatingWebhookConfigurations."""

from apiserver.apis.admissionregistration.validatingwebhookconfigurations import ValidatingWebhookConfigurations
from apiserver.meta import Object


class MutatingWebhookConfigurations(ValidatingWebhookConfigurations):
    def default(self, obj: Object) -> None:
        super().default(obj)
        for webhook in obj.get("webhooks", ()):
            webhook.setdefault("reinvocationPolicy", "Never")


STRATEGY = MutatingWebhookConfigurations
