"""A sweep's findings as JSON and as JUnit XML."""

import json
from xml.etree import ElementTree

import msgspec

from apiserver.meta import Object
from apiserver.meta.text import printable
from apiserver.sweep.findings import Finding, Findings, Verdict
from apiserver.sweep.outcomes import Outcome

_OUTPUT_LINES = 60
_JUNIT_TAGS = {
    Verdict.FAILED: "failure",
    Verdict.BROKEN: "error",
    Verdict.NEVER_CAME: "skipped",
    Verdict.EXCUSED: "skipped",
}


def as_json(clean: Outcome, findings: Findings | None, summary: str, problem: str) -> str:
    """`problem` says why nothing was swept, or is empty."""
    report = {
        "summary": summary,
        "swept": not problem,
        "withoutFaults": _run_as_json(clean),
        "writes": len(findings.writes) if findings else 0,
        "cut": findings.cut if findings else 0,
        "pairs": [_finding_as_json(finding, findings) for finding in findings.found] if findings else [],
    }
    return json.dumps(report, indent=2) + "\n"


def _run_as_json(outcome: Outcome) -> Object:
    return {"failure": outcome.failure, "seconds": round(outcome.seconds, 3), "output": _output(outcome)}


def _finding_as_json(finding: Finding, findings: Findings) -> Object:
    pair = finding.pair
    return {
        "pair": pair.id,
        "fault": pair.fault,
        "write": pair.write._asdict() if pair.write else None,
        "result": finding.verdict.lower(),
        **_run_as_json(finding.outcome),
        "client": msgspec.to_builtins(finding.outcome.sequel),
        "testsOwnWrite": finding.outcome.is_tests_own_write,
        "flaky": findings.is_flaky(finding),
        "leftOver": finding.left_over,
        "restarted": finding.restarted,
        "replay": findings.replay(pair),
    }


def as_junit(clean: Outcome, findings: Findings | None, summary: str, problem: str) -> str:
    suite = ElementTree.Element("testsuite", name="apiserver sweep")
    first = _case(suite, "without faults", clean)
    if problem:
        ElementTree.SubElement(first, "error", message=printable(problem)).text = _output(clean)
    for finding in findings.found if findings else ():
        assert findings
        case = _case(suite, str(finding.pair), finding.outcome)
        if tag := _JUNIT_TAGS.get(finding.verdict):
            message = printable(finding.outcome.failure or "the write never came")
            text = "\n".join([*findings.lines_for([finding]), "", _output(finding.outcome)])
            ElementTree.SubElement(case, tag, message=message).text = text
    suite.set("tests", str(len(suite)))
    for tag, attribute in {"failure": "failures", "error": "errors", "skipped": "skipped"}.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.SubElement(suite, "system-out").text = printable(summary)
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _case(suite: ElementTree.Element, name: str, outcome: Outcome) -> ElementTree.Element:
    return ElementTree.SubElement(
        suite, "testcase", classname="sweep", name=printable(name), time=f"{outcome.seconds:.3f}"
    )


def last_lines(outcome: Outcome) -> list[str]:
    return [printable(line.expandtabs(4)) for line in outcome.output.splitlines()[-_OUTPUT_LINES:]]


def _output(outcome: Outcome) -> str:
    return "\n".join(last_lines(outcome)) if outcome.failure else ""
