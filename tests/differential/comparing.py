"""How two answers to the same request differ, leaving aside what no two servers would agree on."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from tests.differential.mutations import brief, dotted

# From the gravest to the slightest. The first two make the main figure, and all of them the strict one.
ASPECTS = ("verdict", "object", "causes", "warnings", "table")
_ABSENT = "<absent>"
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
_AGE = re.compile(r"\b\d+(m\d+)?s\b")
_ALLOCATED_CELL = re.compile(r"(?<=uid=)[-0-9a-f]{36}|\b10\.0\.\d+\.\d+|(?<=:)3\d{4}(?=/)")


class Difference(NamedTuple):
    aspect: str
    # The same for all the cases that one fault spoils.
    signature: str
    reference: str
    ours: str


def compare(reference, ours):
    """The gravest difference, or None."""
    if reference.code == 500 and 400 <= ours.code < 500:
        return None  # Both refuse. A 500 for a client's mistake is not imitated.
    theirs, mine = _causes(reference), _causes(ours)
    if reference.code != ours.code:
        signature = f"{reference.code} {ours.code} {_general(theirs ^ mine) or _general_message(reference, ours)}"
        return Difference("verdict", signature, _verdict(reference), _verdict(ours))
    if reference.body.get("kind") == "Table":
        return first_difference("table", _table(reference.body), _table(ours.body))
    if reference.ok:
        if found := first_difference("object", _stored(reference), _stored(ours)):
            return found
    elif theirs != mine:
        only = (_verdict(reference, theirs - mine), _verdict(ours, mine - theirs))
        return Difference("causes", _general(theirs ^ mine), *only)
    if len(reference.warnings) != len(ours.warnings):
        texts = [[text.removeprefix("299 - ") for text in answer.warnings] for answer in (reference, ours)]
        signature = _general((text.partition(":")[0],) for text in max(texts, key=len))
        return Difference("warnings", signature, *(f"{len(each)}: {' '.join(each)[:500]}" for each in texts))
    return None


def _listed_causes(answer):
    listed = [] if answer.ok else (answer.body.get("details") or {}).get("causes", [])
    return {(c.get("field", ""), c.get("reason", "").removeprefix("FieldValue")): c.get("message") for c in listed}


def _causes(answer):
    return set(_listed_causes(answer))


def _verdict(answer, among=None):
    causes = [
        f"{field} [{reason}] {brief(message, 170)}"
        for (field, reason), message in _listed_causes(answer).items()
        if among is None or (field, reason) in among
    ]
    message = "" if answer.ok or among is not None else answer.body.get("message", "")[:300]
    return f"{answer.code} {'; '.join(causes[:4]) or message}"


def _general(causes):
    """Without indexes, keys or the way to a pod template, so that a fault is the same in every kind."""
    texts = (re.sub(r"\[[^]]*]|(spec\.jobTemplate\.)?(spec\.)?template\.", "", " ".join(cause)) for cause in causes)
    return ", ".join(sorted(set(texts))[:2])


def _general_message(*answers):
    return " ".join(re.sub(r'"[^"]*"|\d+', "", answer.body.get("message", ""))[:60] for answer in answers)


def first_difference(aspect, theirs, mine, path=()):
    if type(theirs) is type(mine) is dict:
        steps = [(key, theirs.get(key, _ABSENT), mine.get(key, _ABSENT)) for key in sorted(theirs.keys() | mine.keys())]
    elif type(theirs) is type(mine) is list and len(theirs) == len(mine):
        steps = list(zip(range(len(mine)), theirs, mine, strict=True))
    elif type(theirs) is type(mine) and theirs == mine:
        return None
    else:
        where = dotted(path)
        return Difference(aspect, _general([(where,)]), f"{where} = {brief(theirs)}", f"{where} = {brief(mine)}")
    return next(filter(None, (first_difference(aspect, a, b, (*path, step)) for step, a, b in steps)), None)


def _unless_recent(time):
    is_recent = abs(datetime.fromisoformat(time[0]) - datetime.now(UTC)) < timedelta(days=1)
    return "<now>" if is_recent else time[0]


def _stored(answer):
    uid = answer.body["metadata"].get("uid") or answer.body.get("details", {}).get("uid")
    text = json.dumps(answer.body).replace(uid or "<uid>", "<uid>")
    obj = json.loads(_TIME.sub(_unless_recent, text))
    obj["metadata"].pop("resourceVersion", None)
    # Their order is by time, and the two servers may have written in different seconds.
    entries = obj["metadata"].pop("managedFields", [])
    obj["metadata"]["managedFields"] = {_manager(entry): entry for entry in entries}
    obj["metadata"]["managers"] = len(entries)
    if obj["kind"] == "Service":
        _hide_allocations(obj["spec"])
    return obj


def _manager(entry):
    return " ".join(entry.get(name, "") for name in ("manager", "operation", "apiVersion", "subresource")).strip()


def _hide_allocations(spec):
    if spec.get("clusterIP", "None") != "None":
        spec["clusterIP"], spec["clusterIPs"] = "<address>", len(spec.get("clusterIPs", ()))
    for holder, name in [(spec, "healthCheckNodePort"), *((port, "nodePort") for port in spec.get("ports", ()))]:
        if name in holder:
            holder[name] = "<port>"


def _table(table):
    columns = table.get("columnDefinitions", [])
    cells = json.loads(_ALLOCATED_CELL.sub("*", _AGE.sub("0s", json.dumps(table["rows"][0]["cells"]))))
    cells = [_TIME.sub(_unless_recent, cell) if isinstance(cell, str) else cell for cell in cells]
    return {
        "columns": [f"{c['name']}/{c['type']}/{c['format']}/{c['priority']}" for c in columns],
        "row": dict(zip((column["name"] for column in columns), cells, strict=False)),
    }
