"""python -m tests.stories FOLDER [--reference-kubeconfig FILE] [--seed N] [--stories N] [NAME...]"""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

from tests.stories import corpus, report
from tests.stories.playing import play
from tests.stories.recordings import Recordings
from tests.stories.serving import our_cluster


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.stories", description=sys.modules[__package__].__doc__)
    parser.add_argument("folder", type=Path, help="where the real cluster's recordings are kept")
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these stories, or themes such as job")
    parser.add_argument("--reference-kubeconfig", type=Path, help="a real cluster, to record the runs that are lacking")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--stories", type=int, default=60, help="how many (default: 60)")
    parser.add_argument("--runs", type=int, default=4, help="of each story on the real cluster (default: 4)")
    parser.add_argument("--at-once", type=int, default=8, help="how many stories play at a time (default: 8)")
    parser.add_argument("--program", help="the `apiserver` command to judge (default: this checkout's)")
    parser.add_argument("--keep", type=Path, help="a folder for our recordings. Those in it are not played again.")
    arguments = parser.parse_intermixed_args()
    if min(arguments.stories, arguments.at_once) < 1 or arguments.runs < 2:
        parser.error("--stories and --at-once must be at least 1, and --runs at least 2")
    return arguments


def record(kubeconfig, stories, recordings, at_once):
    def add(story, recording):
        recordings.add(story, recording)
        print(f"played {story.name} in {recording[-1]['seconds']:.0f} s", file=sys.stderr)

    asyncio.run(play(kubeconfig, stories, at_once, add))


def main():
    arguments = parse_arguments()
    stories = corpus.stories(arguments.seed, arguments.stories)
    if arguments.names:
        stories = [each for each in stories if {each.name, each.kind.lower()} & set(arguments.names)]
    if not stories:
        sys.exit(f"there is no story {' or '.join(arguments.names)}")
    real = Recordings(arguments.folder)
    if lacking := real.lacking(stories, arguments.runs):
        if not arguments.reference_kubeconfig:
            sys.exit(f"{arguments.folder} lacks {len(lacking)} recordings: give --reference-kubeconfig")
        record(arguments.reference_kubeconfig, lacking, real, arguments.at_once)
    with tempfile.TemporaryDirectory() as scratch:
        ours = Recordings(arguments.keep or Path(scratch))
        if unplayed := ours.lacking(stories, 1):
            with our_cluster(Path(scratch), arguments.program) as kubeconfig:
                record(kubeconfig, unplayed, ours, arguments.at_once)
        results = [report.judge(story, real.of(story), ours.of(story)[-1]) for story in stories]
    print(report.details(results), report.table(results), sep="\n\n")
    sys.exit(any(result.differences for result in results))


if __name__ == "__main__":
    main()
