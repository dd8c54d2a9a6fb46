"""A Job that really runs code from the checkout, with no image to build."""

from pathlib import Path

import kubernetes
import pytest

PROGRAM = Path(__file__).with_name("word_count.py")


@pytest.mark.apiserver(nodes=1, controllers="default", runtime="process")
def test_the_job_counts_the_words_in_a_config_map(apiserver):
    text = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "text"}, "data": {"TEXT": "to be or not"}}
    container = {
        "name": "count",
        "image": "example.test/never-built",
        "command": ["python", str(PROGRAM)],
        "envFrom": [{"configMapRef": {"name": "text"}}],
    }
    spec = {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}

    apiserver.apply([text, {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "count"}, "spec": spec}])
    apiserver.wait_for("jobs", "count", "Complete", timeout=60)

    (pod,) = apiserver.list("pods", labels="job-name=count")
    kubernetes.config.load_kube_config()
    with kubernetes.client.ApiClient() as client:
        core = kubernetes.client.CoreV1Api(client)
        log = core.read_namespaced_pod_log(pod["metadata"]["name"], "default", _preload_content=False)
        assert log.data == b"4 words\n"
