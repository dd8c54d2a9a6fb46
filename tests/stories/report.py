"""The verdict on each story, and the table of all."""

from typing import NamedTuple

from tests.stories.comparing import Difference, differences
from tests.stories.marks import marks_of
from tests.stories.story import Story

_MOST_SHOWN = 8


class Result(NamedTuple):
    story: Story
    differences: list[Difference]
    # How many real runs agree with the other real ones. It shows how far the comparison can be trusted.
    steady_runs: int
    runs: int


def judge(story, real_recordings, recording):
    real = [marks_of(story, each) for each in real_recordings]
    steady = sum(not differences([other for other in real if other is not run], run) for run in real)
    return Result(story, differences(real, marks_of(story, recording)), steady, len(real))


def details(results):
    lines = []
    for story, found, *_ in results:
        if found:
            lines.append(f"{story.name}: {len(found)} differences")
            lines += [f"  step {step}, {story.steps[step - 1]}: {text}" for step, text in found[:_MOST_SHOWN]]
    return "\n".join(lines)


def table(results):
    kinds = dict.fromkeys(result.story.kind for result in results)
    rows = [_row(kind, [result for result in results if result.story.kind == kind]) for kind in kinds]
    return "\n".join([f"{'':12}{'stories':>8}{'agree':>8}  real runs that agree", *rows, _row("All", results)])


def _row(title, results):
    agreeing = sum(not result.differences for result in results)
    steady = sum(result.steady_runs for result in results) / sum(result.runs for result in results)
    return f"{title:12}{len(results):8}{agreeing:8}  {steady:.0%}"
