"""How objects name their StorageClass or IngressClass, and how a class is marked as the default."""

from fractions import Fraction

from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.quantity import amount

STORAGE_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
INGRESS_CLASS_ANNOTATION = "kubernetes.io/ingress.class"
_DEFAULT_MARKS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")


def is_default_storage_class(storage_class: Object) -> bool:
    annotations = storage_class["metadata"].get("annotations", {})
    return any(annotations.get(mark) == "true" for mark in _DEFAULT_MARKS)


def is_default_ingress_class(ingress_class: Object) -> bool:
    return bool(at(ingress_class, "metadata", "annotations", "ingressclass.kubernetes.io/is-default-class") == "true")


def storage_class_of(obj: Object) -> str | None:
    """Of a claim or a volume. The old annotation outranks the field."""
    annotations = obj["metadata"].get("annotations", {})
    name: str | None = annotations.get(STORAGE_CLASS_ANNOTATION, obj["spec"].get("storageClassName"))
    return name


def requested_size(claim: Object) -> Fraction:
    return amount(at(claim, "spec", "resources", "requests", "storage") or "0")
