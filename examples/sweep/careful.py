"""Starts a Job for each Backup, and only one, however often its handler runs: the Job's name comes from the Backup."""

import kopf
import kubernetes


@kopf.on.create("example.test", "v1", "backups", backoff=0.1)
def start(name, namespace, uid, spec, **_):
    container = {"name": "dump", "image": "example.test/dump:1", "args": [spec["database"]]}
    job = {
        "metadata": {"name": f"{name}-{uid[:8]}"},
        "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
    }
    with kubernetes.config.new_client_from_config() as client:
        try:
            kubernetes.client.BatchV1Api(client).create_namespaced_job(namespace, job)
        except kubernetes.client.ApiException as error:
            if error.status != 409:
                raise
    return {"job": job["metadata"]["name"]}
