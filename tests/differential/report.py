"""The figures for each resource, and a digest in which one fault shows once."""

from collections import Counter, defaultdict

from tests.differential.comparing import ASPECTS

_ROW = "{:<66}{:>6}{:>9}{:>9}{:>9}{:>9}{:>9}"
HEADING = _ROW.format("resource", "cases", "accepted", "verdict", "object", "equal", "strict")
LEGEND = (
    "accepted: by the reference. verdict, object: cases that differ in it. equal: in both.\n"
    "An object includes its managedFields. "
    "strict: also the same causes (field and reason), number of warnings and Table."
)


def _count(cases):
    return Counter(case.difference.aspect for case in cases if case.difference)


def agreement(cases):
    """The share of cases with the same verdict and the same stored object."""
    counts = _count(cases)
    return 1 - (counts["verdict"] + counts["object"]) / len(cases)


def strict_agreement(cases):
    """The share of cases with no difference at all."""
    return 1 - _count(cases).total() / len(cases)


def rows_by_method(cases):
    methods = sorted({case.method for case in cases})
    return [row(method, [case for case in cases if case.method == method]) for method in methods]


def row(name, cases):
    if not cases:
        return _ROW.format(name, 0, *[""] * 5)
    counts = _count(cases)
    accepted = sum(case.accepted for case in cases) / len(cases)
    strict = strict_agreement(cases)
    figures = (f"{accepted:.0%}", counts["verdict"], counts["object"], f"{agreement(cases):.1%}", f"{strict:.2%}")
    return _ROW.format(name, len(cases), *figures)


def digest(cases, most):
    groups = defaultdict(list)
    for case in cases:
        if case.difference:
            groups[case.difference.aspect, case.difference.signature].append(case)
    ranked = sorted(groups.values(), key=lambda group: (ASPECTS.index(group[0].difference.aspect), -len(group)))
    lines = []
    for group in ranked[:most]:
        case = min(group, key=lambda case: len(case.request))
        lines.append(f"{case.difference.aspect} x{len(group)}  {case.resource.partition('.')[0]} {case.request}")
        lines += [f"    reference: {case.difference.reference}", f"    ours:      {case.difference.ours}"]
    if len(ranked) > most:
        lines.append(f"{len(ranked) - most} more kinds of difference: see them with --show.")
    return "\n".join(lines)
