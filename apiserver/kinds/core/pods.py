"""Pods."""

from apiserver.meta import Object
from apiserver.registry.calls import Call
from apiserver.registry.rules import Rules, text_at
from apiserver.registry.tables import AGE, NAME, Column, value_at


class Pods(Rules):
    returns_deleted = True
    generation_fields = ("spec",)
    selectable_fields = {path: text_at(path) for path in ("spec.nodeName", "status.phase")}
    columns = (NAME, Column("Status", value_at("status.phase")), AGE)

    def prepare_create(self, obj: Object, call: Call) -> None:
        obj["status"]["phase"] = "Pending"

    def grace_seconds(self, obj: Object, requested: int | None) -> int:
        if "nodeName" not in obj["spec"] or obj["status"].get("phase") in ("Succeeded", "Failed"):
            return 0
        return obj["spec"].get("terminationGracePeriodSeconds", 30) if requested is None else requested


RULES = Pods
