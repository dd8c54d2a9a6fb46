"""Writes schemas/types/ from Kubernetes' published Go type definitions.

    python schemas/generate.py SOURCES

SOURCES has a folder for each version of Kubernetes, named as in 1.34. Each holds the kubernetes/api, apimachinery,
apiextensions-apiserver and kube-aggregator repositories at that version's tag. Only facts are taken: names, types,
tags, markers and protobuf numbers. The few types of the metrics API are kept by hand.

A folder may also hold versioned_feature_list.yaml, from test/compatibility_lifecycle/reference of the main repository.
That version's gates are then added to gates.json, and those that need a decision are printed.

A field is described as the newest version has it. Further keys say how other versions differ:

    since   The first minor version that has the field, if the type is older.
    until   The last that has it, if the type lasts longer.
    before  By minor version, the facts that were different before it. Null stands for a fact that was absent.
    gate    The feature gate without which the field is dropped.
"""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import gate_list

API_PACKAGES = """
    admission/v1 admissionregistration/v1 admissionregistration/v1beta1 apidiscovery/v2 apps/v1 authentication/v1
    authorization/v1 autoscaling/v1 autoscaling/v2 batch/v1 certificates/v1 coordination/v1 core/v1 discovery/v1
    events/v1 flowcontrol/v1 networking/v1 node/v1 policy/v1 rbac/v1 resource/v1 resource/v1beta1
    resource/v1beta2 scheduling/v1 scheduling/v1alpha3 storage/v1 storagemigration/v1
"""
FOLDERS = [
    *(f"api/{package}" for package in API_PACKAGES.split()),
    "apimachinery/pkg/apis/meta/v1",
    "apiextensions-apiserver/pkg/apis/apiextensions/v1",
    "kube-aggregator/pkg/apis/apiregistration/v1",
]
PRIMITIVES = {
    "string": "string",
    "bool": "boolean",
    "int32": "int32",
    "int64": "int64",
    "int": "int64",
    "float64": "double",
    "[]byte": "bytes",
}
# These write their own JSON, so their Go fields say nothing about what is on the wire.
OPAQUE = {
    "api.resource.Quantity": "quantity",
    "util.intstr.IntOrString": "int-or-string",
    "pkg.runtime.RawExtension": "raw",
    "pkg.types.UID": "string",
    "pkg.types.NodeName": "string",
    "meta.v1.Time": "time",
    "meta.v1.MicroTime": "micro-time",
    "meta.v1.Duration": "duration",
    "meta.v1.FieldsV1": "fields",
    "apiextensions.v1.JSON": "json",
    "apiextensions.v1.JSONSchemaPropsOrArray": "schema-or-array",
    "apiextensions.v1.JSONSchemaPropsOrBool": "schema-or-bool",
    "apiextensions.v1.JSONSchemaPropsOrStringArray": "schema-or-strings",
}
CONSTANT = r'(?:const)?\s+(\w+)\s+(\w+)\s*= "([^"]*)"'
CONVERTED_CONSTANT = r'(?:const)?\s+(\w+)\s+= (\w+)\("([^"]*)"\)'
BORROWED_CONSTANT = r"\s+(\w+)\s+= (\w+)\((\w+)\.(\w+)\)"
Markers = dict[str, list[str]]
# The facts of each type, by its name.
Types = dict[str, dict[str, Any]]
HERE = Path(__file__).parent


@dataclass
class Package:
    name: str
    structs: dict[str, tuple[Markers, list[str]]] = field(default_factory=dict)
    aliases: dict[str, tuple[Markers, str]] = field(default_factory=dict)
    constants: dict[str, tuple[str, str]] = field(default_factory=dict)
    # Constants that convert another package's: their type, that package's alias, and the name there.
    borrowed: dict[str, tuple[str, str, str]] = field(default_factory=dict)
    imports: dict[str, str] = field(default_factory=dict)
    numbers: dict[str, dict[str, int]] = field(default_factory=dict)


def short_name(path: str) -> str:
    return ".".join(path.split("/")[-2:])


def with_markers(lines: Iterator[str]) -> Iterator[tuple[Markers, str]]:
    """Pairs each line of code with the `+marker=value` comments above it."""
    markers: Markers = {}
    for line in lines:
        if marker := re.match(r"\s*//\s*\+([\w:-]+)=?(.*)", line):
            markers.setdefault(marker[1], []).append(marker[2].strip())
        elif line.strip() and not line.strip().startswith("//"):
            yield markers, line
            markers = {}


def read_go(package: Package, text: str) -> None:
    lines = iter(re.sub(r"^\s*/\*.*?\*/", "", text, flags=re.S | re.M).splitlines())
    for markers, line in with_markers(lines):
        if found := re.match(r'\s*(\w+ )?"(k8s\.io/[^"]+)"', line):
            package.imports[(found[1] or found[2].split("/")[-1]).strip()] = short_name(found[2])
        elif found := re.match(r"type (\w+) struct ?\{(\s*\})?", line):
            body = [] if found[2] else list(iter(lambda: next(lines), "}"))
            package.structs[found[1]] = (markers, body)
        elif found := re.match(r"type (\w+) (?:= )?(\S+)", line):
            package.aliases[found[1]] = (markers, found[2])
        elif found := re.match(CONSTANT, line) or re.match(CONVERTED_CONSTANT, line):
            package.constants[found[1]] = (found[2], found[3])
        elif found := re.match(BORROWED_CONSTANT, line):
            package.borrowed[found[1]] = (found[2], found[3], found[4])


def read_package(folder: Path) -> Package:
    package = Package(short_name(folder.as_posix()))
    for file in sorted(folder.glob("*.go")):
        if not re.search(r"generated|_test\.go", file.name):
            read_go(package, file.read_text())
    proto = re.sub(r"//.*", "", (folder / "generated.proto").read_text())
    for name, body in re.findall(r"^message (\w+) \{(.*?)^\}", proto, flags=re.S | re.M):
        package.numbers[name] = {key.lower(): int(n) for key, n in re.findall(r"(\w+) = (\d+);", body)}
    return package


class Describer:
    def __init__(self, packages: dict[str, Package]) -> None:
        self.packages = packages

    def type_facts(self, package: Package, go_type: str) -> dict[str, Any]:
        """Resolves a Go type to `[]T`, `{}T`, a scalar or the name of a struct."""
        go_type = go_type.lstrip("*")
        if go_type in PRIMITIVES:
            return {"type": PRIMITIVES[go_type]}
        if container := re.match(r"(\[\]|map\[[\w.]+\])(.*)", go_type):
            inner = self.type_facts(package, container[2])
            return {**inner, "type": ("[]" if container[1] == "[]" else "{}") + inner["type"]}
        alias, _, name = go_type.rpartition(".")
        home = package.imports[alias] if alias else package.name
        if opaque := OPAQUE.get(f"{home}.{name}"):
            return {"type": opaque}
        package = self.packages[home]
        if name in package.structs:
            return {"type": f"{home}.{name}"}
        markers, underlying = package.aliases[name]
        facts = self.type_facts(package, underlying)
        if "enum" in markers:
            facts["enum"] = sorted({value for owner, value in package.constants.values() if owner == name})
        if name in package.numbers:
            facts["wrapped"] = True  # A named list, which protobuf holds in a message of its own.
        return facts

    def field_facts(self, package: Package, go_type: str, tags: str, markers: Markers) -> dict[str, Any]:
        tag = dict(re.findall(r'(\w+):"([^"]*)"', tags))
        options = tag["json"].split(",")[1:]
        optional = "optional" in markers or ("omitempty" in options and "required" not in markers)
        default = markers.get("default", ["null"])[0]
        reference = re.fullmatch(r"ref\((\w+)\)", default)
        facts = {
            **self.type_facts(package, go_type),
            "pointer": go_type.startswith("*"),
            "omitempty": "omitempty" in options,
            "omitzero": "omitzero" in options,
            "required": not optional,
            "patchStrategy": tag.get("patchStrategy"),
            "patchMergeKey": tag.get("patchMergeKey"),
            "listType": markers.get("listType", [None])[0],
            "listMapKeys": markers.get("listMapKey"),
            "mapType": markers.get("mapType", markers.get("structType", [None]))[0],
            "gate": markers.get("featureGate", [""])[0].partition(",")[0],
        }
        facts = {key: value for key, value in facts.items() if value}
        if default != "null":
            facts["default"] = package.constants[reference[1]][1] if reference else json.loads(default)
        return facts

    def struct_facts(self, package: Package, name: str) -> dict[str, Any]:
        markers, body = package.structs[name]
        numbers = package.numbers.get(name, {})
        fields: dict[str, Any] = {}
        for field_markers, line in with_markers(iter(body)):
            found = re.match(r'\s*(?:(\w+)\s+)?(\S+)\s+`(.*json:"([^",]*).*)`', line)
            if not found or found[4] == "-":
                continue
            go_name, go_type, tags, json_name = found.groups()
            tagged = re.search(r'protobuf:"[^"]*name=(\w+)', tags)
            spellings = [tagged[1] if tagged else "", go_name or go_type.split(".")[-1], json_name]
            number = next(([numbers[s.lower()]] for s in spellings if s.lower() in numbers), [])
            if json_name:
                fields[json_name] = {
                    **self.field_facts(package, go_type, tags, field_markers),
                    "proto": number,
                }
                continue
            # JSON shows an embedded struct's fields as the parent's own, while protobuf nests them.
            home, _, embedded = self.type_facts(package, go_type)["type"].rpartition(".")
            for key, facts in self.struct_facts(self.packages[home], embedded)["fields"].items():
                fields[key] = {**facts, "proto": number and number + facts["proto"]}
        atomic = markers.get("structType") == ["atomic"]
        return {"atomic": atomic, "fields": fields}


def merge_types(by_minor: dict[int, Types]) -> Types:
    merged = {}
    for name in sorted({name for types in by_minor.values() for name in types}):
        forms = {minor: types[name] for minor, types in by_minor.items() if name in types}
        newest = forms[max(forms)]
        field_names = dict.fromkeys(key for form in (newest, *forms.values()) for key in form["fields"])
        merged[name] = {**newest, "fields": {key: merge_field(key, forms) for key in field_names}}
    return merged


def merge_field(name: str, forms: dict[int, dict[str, Any]]) -> dict[str, Any]:
    history = {minor: dict(form["fields"][name]) for minor, form in forms.items() if name in form["fields"]}
    # Upstream removes the marker once a feature is stable.
    gates = [facts.pop("gate") for facts in history.values() if "gate" in facts]
    before = {}
    for (_, older), (minor, newer) in pairwise(history.items()):
        changed = [key for key in {**older, **newer} if older.get(key) != newer.get(key)]
        if changed:
            before[str(minor)] = {key: older.get(key) for key in changed}
    differences = {
        "since": min(history) if min(history) > min(forms) else None,
        "until": max(history) if max(history) < max(forms) else None,
        "before": before,
        "gate": gates[-1] if gates else None,
    }
    return {**history[max(history)], **{key: value for key, value in differences.items() if value}}


def render(types: Types) -> str:
    """One field a line, so that the next release of Kubernetes makes a readable diff."""
    blocks = []
    for name, facts in types.items():
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in facts["fields"].items())
        atomic = '"atomic": true, ' if facts["atomic"] else ""
        blocks.append(f'"{name}": {{{atomic}"fields": {{\n{lines}\n}}}}')
    return "{\n" + ",\n".join(blocks) + "\n}\n"


def describe_version(sources: Path) -> dict[str, Types]:
    """The types of each package that one version has."""
    folders = [sources / folder for folder in FOLDERS]
    packages = {package.name: package for package in map(read_package, filter(Path.is_dir, folders))}
    for package in packages.values():
        for name, (owner, alias, original) in package.borrowed.items():
            if (home := packages.get(package.imports.get(alias, ""))) and original in home.constants:
                package.constants[name] = (owner, home.constants[original][1])
    describer = Describer(packages)
    described = {}
    for package in packages.values():
        names = package.structs.keys() & package.numbers.keys()
        names = {name for name in names if f"{package.name}.{name}" not in OPAQUE}
        described[package.name] = {name: describer.struct_facts(package, name) for name in names}
    return described


def correct_gate(facts: dict[str, Any], correction: str | None) -> None:
    """For a field that upstream treats otherwise than its marker says. "GATE from 1.36" is kept before that version."""
    facts.pop("gate", None)
    gate, _, minor = (correction or "").partition(" from 1.")
    if minor:
        before = facts.get("before", {})
        facts["before"] = dict(sorted({**before, minor: {**before.get(minor, {}), "gate": None}}.items()))
    if gate:
        facts["gate"] = gate


def main(sources: Path) -> None:
    versions = {int(folder.suffix[1:]): describe_version(folder) for folder in sources.glob("1.*")}
    corrections = json.loads((HERE / "field_gates.json").read_text())
    for package in sorted({name for packages in versions.values() for name in packages}):
        types = merge_types({minor: packages.get(package, {}) for minor, packages in sorted(versions.items())})
        for path, gate in corrections.get(package, {}).items():
            type_name, _, field_name = path.partition(".")
            correct_gate(types[type_name]["fields"][field_name], gate)
        (HERE / "types" / f"{package}.json").write_text(render(types))
    for minor in sorted(versions):
        if (feature_list := sources / f"1.{minor}" / "versioned_feature_list.yaml").exists():
            print(*gate_list.update(HERE / "gates.json", feature_list, minor), sep="\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
