// Runs against the cluster in KUBECONFIG, whose pod "shell" behaves as ../conftest.py says.
import assert from "node:assert/strict";
import { once } from "node:events";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import test from "node:test";

import * as k8s from "@kubernetes/client-node";

const config = new k8s.KubeConfig();
config.loadFromDefault();
const api = config.makeApiClient(k8s.CoreV1Api);
const namespace = "default";

test("an informer sees each change", async (t) => {
  const list = () => api.listNamespacedConfigMap({ namespace, labelSelector: "by=node" });
  const informer = k8s.makeInformer(config, "/api/v1/namespaces/default/configmaps", list, "by=node");
  const next = (verb) => new Promise((resolve) => informer.on(verb, resolve));
  const [added, updated, deleted] = ["add", "update", "delete"].map(next);
  await informer.start();
  t.after(() => informer.stop());

  const name = "from-node";
  await api.createNamespacedConfigMap({ namespace, body: { metadata: { name, labels: { by: "node" } } } });
  assert.equal((await added).metadata.name, name);
  await api.patchNamespacedConfigMap({ namespace, name, body: [{ op: "add", path: "/data", value: { a: "b" } }] });
  assert.deepEqual((await updated).data, { a: "b" });
  await api.deleteNamespacedConfigMap({ namespace, name });
  assert.equal((await deleted).metadata.name, name);
  await assert.rejects(api.readNamespacedConfigMap({ namespace, name }), { code: 404 });
});

test("logs", async () => {
  assert.equal(await api.readNamespacedPodLog({ namespace, name: "shell", tailLines: 1 }), "ready\n");
});

test("exec", async () => {
  const [stdin, stdout, stderr] = [new PassThrough(), new PassThrough(), new PassThrough()];
  const status = new Promise((resolve, reject) => {
    new k8s.Exec(config)
      .exec(namespace, "shell", "app", ["shout", "3"], stdout, stderr, stdin, false, resolve)
      .then(() => stdin.write("hello\n"), reject);
  });
  assert.equal((await status).details.causes[0].message, "3");
  assert.deepEqual([await text(stdout), await text(stderr)], ["HELLO\n", "done\n"]);
});

test("port-forward", async (t) => {
  const [input, output] = [new PassThrough(), new PassThrough()];
  const socket = await new k8s.PortForward(config).portForward(namespace, "shell", [7], output, null, input);
  t.after(() => socket.close());
  input.write("ping\n");
  const [echoed] = await once(output, "data");
  assert.equal(echoed.toString(), "ping\n");
});
