"""A pod template, as the kinds that hold one use it."""

from apiserver.apis.shared.pod.defaults import default_metadata, default_spec
from apiserver.apis.shared.pod.disabled import drop_disabled_fields
from apiserver.apis.shared.pod.validation import pod_template
from apiserver.apis.shared.pod.warnings import spec_warnings
from apiserver.meta import Object

__all__ = ["default_template", "drop_disabled_fields", "pod_template", "template_warnings"]


def default_template(template: Object) -> None:
    default_metadata(template["metadata"])
    default_spec(template["spec"])


def template_warnings(template: Object, path: str) -> list[str]:
    """`path` leads to the template, as in "spec.template"."""
    return spec_warnings(template, f"{path}.")
