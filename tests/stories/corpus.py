"""The stories of a seed."""

import random

from tests.stories.pods import pod_story
from tests.stories.workloads import daemon_set_story, deployment_story, job_story, stateful_set_story

_ROUND = (
    *[("pod", pod_story)] * 5,
    *[("deployment", deployment_story), ("job", job_story)] * 2,
    ("statefulset", stateful_set_story),
    ("daemonset", daemon_set_story),
    ("statefulset", stateful_set_story),
)


def stories(seed, count):
    """A larger count only adds stories."""
    made = []
    for number in range(count):
        theme, tell = _ROUND[number % len(_ROUND)]
        name = f"{theme}-{seed}-{number}"
        made.append(tell(name, random.Random(name)))
    return made
