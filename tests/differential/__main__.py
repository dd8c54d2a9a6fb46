"""python -m tests.differential [--seed N] [--cases N] [--kubernetes-version 1.N] [RESOURCE...]"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from apiserver.catalog.release import release_for
from apiserver.catalog.resources import Catalog
from apiserver.cli.flags import release as release_flags
from apiserver.config import Config, StartupError
from tests.differential import corpus, known, report, surface
from tests.differential.servers import connect, our_server
from tests.differential.trial import SampleError, Trial, title
from tests.differential.values import Values
from tests.support.reference import kube_apiserver

SURFACE = "surface"


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=sys.modules[__package__].__doc__)
    parser.add_argument(
        "resources", nargs="*", metavar="RESOURCE", help=f"as kubectl names it, an API group, or {SURFACE}"
    )
    parser.add_argument("--reference-kubeconfig", type=Path, help="use this running kube-apiserver, and start none")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=200, help="for each resource (default: 200)")
    parser.add_argument("--show", type=int, default=25, help="how many kinds of difference to show (default: 25)")
    release_flags.add_arguments(parser)
    parser.epilog = "Both servers get the gates and the runtime config. KUBE_BIN chooses the kube-apiserver."
    arguments = parser.parse_args()
    if arguments.cases < 1:
        parser.error("--cases must be at least 1")
    return arguments


def chosen(resources, words, release):
    catalog = Catalog()
    for resource in release.served:
        catalog.add(resource)
    for word in words:
        named = catalog.find(word)
        if named:
            found = [resource for resource in resources if resource.name == named.name]
        else:
            found = [r for r in resources if word in (r.plural, r.group, r.group.split(".")[0])]
        yield from found or sys.exit(f"there are no samples of {word!r}")


def reference_flags(arguments):
    return [
        *(f"--feature-gates={each}" for each in arguments.feature_gates),
        *(f"--runtime-config={each}" for each in arguments.runtime_config),
    ]


def main():
    arguments, run = parse_arguments(), corpus.new_run()
    settings = release_flags.settings(arguments)
    release = release_for(Config(**settings))
    samples = corpus.load(run, release)
    words = [word for word in arguments.resources if word != SURFACE]
    resources = chosen(samples, words, release) if arguments.resources else sorted(samples, key=title)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kubeconfig = arguments.reference_kubeconfig or stack.enter_context(
            kube_apiserver(folder, *reference_flags(arguments))
        )
        reference = stack.enter_context(connect(kubeconfig))
        if (minor := reference.send("GET", "/version").body["minor"]) != str(release.minor):
            print(f"The reference is Kubernetes 1.{minor}, and this server answers as {release.version}.")
        ours = stack.enter_context(our_server(Config(kubeconfig=folder / "ours", **settings)))
        print(report.HEADING)
        facts = list(surface.cases(reference, ours)) if SURFACE in (arguments.resources or [SURFACE]) else []
        for name in sorted({fact.resource for fact in facts}):
            print(report.row(name, [fact for fact in facts if fact.resource == name]))
        trial = Trial(reference, ours, Values(samples), run=run, seed=arguments.seed)
        cases = []
        for resource in resources:
            found = trial.run(samples[resource], arguments.cases)
            print(report.row(title(resource), found), flush=True)
            cases += found
    if cases:
        print("", *report.rows_by_method(cases), report.row("all mutations", cases), sep="\n")
    print(report.LEGEND, "", sep="\n")
    for listed in known.KNOWN:
        print(f"known x{sum(map(listed.explains, facts + cases))}  {listed.why}")
    if others := known.unknown(facts + cases):
        print("", report.digest(others, arguments.show), sep="\n")
        sys.exit(f"{len(others)} cases differ in a way that is not in {Path(known.__file__).name}")


if __name__ == "__main__":
    try:
        main()
    except (SampleError, StartupError, pytest.skip.Exception) as error:
        sys.exit(str(error))
