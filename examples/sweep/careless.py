"""Starts a Job for each Backup. It has a bug, which no ordinary test shows.

If the operator does not learn that its Job was created, or cannot note that it was, it runs the handler again, and
two Jobs write to one backup. A crash between the two steps does the same. `careful.py` is the mended operator.
"""

import kopf
import kubernetes


@kopf.on.create("example.test", "v1", "backups", backoff=0.1)
def start(name, namespace, spec, **_):
    container = {"name": "dump", "image": "example.test/dump:1", "args": [spec["database"]]}
    job = {
        "metadata": {"generateName": f"{name}-"},
        "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
    }
    with kubernetes.config.new_client_from_config() as client:
        created = kubernetes.client.BatchV1Api(client).create_namespaced_job(namespace, job)
    return {"job": created.metadata.name}
