"""Stories of a workload that is changed, scaled, suspended or deleted while its work is half done."""

from tests.stories.story import EXIT, GATE, IMAGES, Step, Story

# A pod takes a moment to stop, which shows whether its owner waits for that.
_SERVE = "trap 'sleep 2; exit 0' TERM; sleep 600 & wait"
_WORK = "trap 'sleep 2; exit 143' TERM; until [ -s /order/exit ]; do sleep 1; done; exit `cat /order/exit`"
# A Job replaces a failed pod after 10 s.
_PAST_BACKOFF_SECONDS = 14


def _template(script, mounts=(), **spec):
    container = {"name": "app", "image": IMAGES[0], "command": ["sh", "-c", script], "volumeMounts": list(mounts)}
    spec = {"automountServiceAccountToken": False, "containers": [container], **spec}
    return {"metadata": {"labels": {"app": "it", "version": "v1"}}, "spec": spec}


def _lasting(kind, **spec):
    template = _template(_SERVE, readinessGates=[{"conditionType": GATE}])
    spec = {"selector": {"matchLabels": {"app": "it"}}, "template": template, **spec}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "it"}, "spec": spec}


def _change(**spec):
    return Step("patch", {"spec": spec})


def _version(number):
    return _change(template={"metadata": {"labels": {"version": f"v{number}"}}})


def _deletion(source):
    return Step("delete", source.choice(["Background", "Foreground", "Foreground", "Orphan"]))


def _rollout(source, interruptions):
    """The first version becomes ready and a second begins. Two things interrupt it, and then it ends or is deleted."""
    steps = [Step("create"), Step("approve_all"), _version(2)]
    for interruption in source.sample([[_version(1)], [_version(3)], *interruptions], 2):
        steps += [Step("approve_one")] * source.choice([0, 1]) + interruption
    return [*steps, source.choice([Step("approve_all"), _deletion(source)])]


def _gains_and_losses(source, replicas):
    more = _change(replicas=replicas + source.choice([1, 2]))
    return [[more], [_change(replicas=source.randrange(replicas))], [Step("delete_pod")]]


def deployment_story(name, source):
    replicas = source.choice([2, 3, 3, 4])
    surge, unavailable = source.choice([(1, 0), (0, 1), (1, 1), (2, 0), ("25%", "25%"), ("50%", "50%")])
    rolling = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
    strategy = source.choice([rolling, rolling, rolling, {"type": "Recreate"}])
    manifest = _lasting("Deployment", replicas=replicas, strategy=strategy, revisionHistoryLimit=source.choice([0, 10]))
    pause = [_change(paused=True), source.choice([_version(3), _change(replicas=replicas + 1)]), _change(paused=False)]
    return Story(name, manifest, _rollout(source, [*_gains_and_losses(source, replicas), pause]))


def stateful_set_story(name, source):
    replicas = source.choice([2, 3])
    strategy = source.choice([{}, {}, {"rollingUpdate": {"partition": 1}}, {"type": "OnDelete"}])
    policy = source.choice(["OrderedReady", "Parallel"])
    manifest = _lasting("StatefulSet", replicas=replicas, updateStrategy=strategy, podManagementPolicy=policy)
    shift = [_change(ordinals={"start": 1})]
    return Story(name, manifest, _rollout(source, [*_gains_and_losses(source, replicas), shift]))


def daemon_set_story(name, source):
    surge, unavailable = source.choice([(0, 1), (0, 2), (1, 0), (2, 0)])
    rolling = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
    manifest = _lasting("DaemonSet", updateStrategy=source.choice([rolling, rolling, rolling, {"type": "OnDelete"}]))
    nowhere = _change(template={"spec": {"nodeSelector": {"example.test/absent": "true"}}})
    return Story(name, manifest, _rollout(source, [[nowhere]]))


def _job_policies(source):
    def on_exit_code(action):
        return {"podFailurePolicy": {"rules": [{"action": action, "onExitCodes": {"operator": "In", "values": [42]}}]}}

    indexed = {"completionMode": "Indexed"}
    return source.choice(
        [
            {"backoffLimit": 0},
            {"backoffLimit": 1},
            {"podReplacementPolicy": "Failed"},
            on_exit_code("FailJob"),
            on_exit_code("Ignore"),
            indexed,
            {**indexed, "backoffLimitPerIndex": source.choice([0, 1])},
            {**indexed, "successPolicy": {"rules": [{"succeededCount": 2}]}},
            {"completions": None},
        ]
    )


def job_story(name, source):
    order = {"path": "exit", "fieldRef": {"fieldPath": f"metadata.annotations['{EXIT}']"}}
    volumes = [{"name": "order", "downwardAPI": {"items": [order]}}]
    template = _template(_WORK, [{"name": "order", "mountPath": "/order"}], restartPolicy="Never", volumes=volumes)
    spec = {"template": template, "completions": 3, "parallelism": 2, **_job_policies(source)}
    steps = [Step("create")]
    if source.random() < 0.25:
        spec["suspend"] = True
        steps.append(_change(suspend=False))
    failure = source.choice(
        [Step("end_pod", 42, _PAST_BACKOFF_SECONDS), Step("delete_pod", None, _PAST_BACKOFF_SECONDS)]
    )
    suspension = [_change(suspend=True), _change(suspend=False)]
    scaling = _change(parallelism=source.choice([1, 3]))
    for interruption in source.sample([[failure], suspension, [scaling], [Step("end_pod", 0)]], 3):
        steps += interruption
    expiry = [Step("end_all"), _change(ttlSecondsAfterFinished=0)]
    steps += source.choice([[Step("end_all")], expiry, [_change(activeDeadlineSeconds=1)], [_deletion(source)]])
    return Story(name, {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "it"}, "spec": spec}, steps)
