"""python -m tests.differential [--seed N] [--cases N] [RESOURCE...]"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from apiserver.catalog.resources import Catalog, builtin_resources
from apiserver.testing import ApiServer
from tests.differential import corpus, report
from tests.differential.servers import connect
from tests.differential.trial import SampleError, Trial, title
from tests.differential.values import Values
from tests.support.reference import kube_apiserver


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=sys.modules[__package__].__doc__)
    parser.add_argument("resources", nargs="*", metavar="RESOURCE", help="as kubectl names it, or an API group")
    parser.add_argument("--reference-kubeconfig", type=Path, help="use this running kube-apiserver, and start none")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=200, help="for each resource (default: 200)")
    parser.add_argument("--show", type=int, default=25, help="how many kinds of difference to show (default: 25)")
    arguments = parser.parse_args()
    if arguments.cases < 1:
        parser.error("--cases must be at least 1")
    return arguments


def chosen(resources, words):
    catalog = Catalog()
    for resource in builtin_resources():
        catalog.add(resource)
    for word in words:
        named = catalog.find(word)
        if named:
            found = [resource for resource in resources if resource.name == named.name]
        else:
            found = [r for r in resources if word in (r.plural, r.group, r.group.split(".")[0])]
        yield from found or sys.exit(f"there are no samples of {word!r}")


def main():
    arguments, run = parse_arguments(), corpus.new_run()
    samples = corpus.load(run)
    resources = list(chosen(samples, arguments.resources)) or sorted(samples, key=lambda r: (r.group, r.plural))
    with ExitStack() as stack:
        kubeconfig = arguments.reference_kubeconfig or stack.enter_context(
            kube_apiserver(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        )
        reference = stack.enter_context(connect(kubeconfig))
        ours = stack.enter_context(connect(stack.enter_context(ApiServer(controllers="none")).kubeconfig))
        trial = Trial(reference, ours, Values(samples), run=run, seed=arguments.seed)
        cases = []
        print(report.HEADING)
        for resource in resources:
            found = trial.run(samples[resource], arguments.cases)
            print(report.row(title(resource), found), flush=True)
            cases += found
    print("", *report.rows_by_method(cases), sep="\n")
    print(report.row("all", cases), report.LEGEND, "", report.digest(cases, arguments.show), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except (SampleError, pytest.skip.Exception) as error:
        sys.exit(str(error))
