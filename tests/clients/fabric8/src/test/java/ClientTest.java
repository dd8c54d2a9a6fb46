import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import io.fabric8.kubernetes.api.model.ConfigMap;
import io.fabric8.kubernetes.api.model.ConfigMapBuilder;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import io.fabric8.kubernetes.client.KubernetesClientException;
import io.fabric8.kubernetes.client.dsl.PodResource;
import io.fabric8.kubernetes.client.informers.ResourceEventHandler;
import java.io.ByteArrayOutputStream;
import java.net.InetAddress;
import java.net.Socket;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** Runs against the cluster in KUBECONFIG, whose pod "shell" behaves as conftest.py says. */
class ClientTest {
  @AutoClose private final KubernetesClient client = new KubernetesClientBuilder().build();
  private final PodResource shell = client.pods().inNamespace("default").withName("shell");

  private static ConfigMap configMap(String state) {
    return new ConfigMapBuilder()
        .withNewMetadata()
        .withNamespace("default")
        .withName("from-java")
        .addToLabels("by", "java")
        .endMetadata()
        .addToData("state", state)
        .build();
  }

  @Test
  void informerSeesEachChange() throws Exception {
    var seen = new LinkedBlockingQueue<String>();
    var handler =
        new ResourceEventHandler<ConfigMap>() {
          @Override
          public void onAdd(ConfigMap added) {
            seen.add(added.getData().get("state"));
          }

          @Override
          public void onUpdate(ConfigMap old, ConfigMap changed) {
            seen.add(changed.getData().get("state"));
          }

          @Override
          public void onDelete(ConfigMap deleted, boolean isStateUnknown) {
            seen.add("deleted");
          }
        };
    client.configMaps().inNamespace("default").withLabel("by", "java").inform(handler);

    ConfigMap first = client.resource(configMap("added")).serverSideApply();
    client.resource(configMap("changed")).serverSideApply();
    var stale = assertThrows(KubernetesClientException.class, client.resource(first)::update);
    assertEquals(409, stale.getCode());
    client.resource(first).delete();
    for (String expected : new String[] {"added", "changed", "deleted"}) {
      assertEquals(expected, seen.poll(60, SECONDS));
    }
  }

  @Test
  void logs() {
    assertEquals("ready\n", shell.tailingLines(1).getLog());
  }

  @Test
  void exec() throws Exception {
    var stdout = new ByteArrayOutputStream();
    var stderr = new ByteArrayOutputStream();
    var streams = shell.redirectingInput().writingOutput(stdout).writingError(stderr);
    try (var watch = streams.exec("shout", "3")) {
      watch.getInput().write("hello\n".getBytes(UTF_8));
      watch.getInput().flush();
      assertEquals(3, watch.exitCode().get(60, SECONDS));
    }
    assertEquals("HELLO\n", stdout.toString(UTF_8));
    assertEquals("done\n", stderr.toString(UTF_8));
  }

  @Test
  void portForward() throws Exception {
    var loopback = InetAddress.getLoopbackAddress();
    try (var forward = shell.portForward(7, loopback, 0);
        var socket = new Socket(loopback, forward.getLocalPort())) {
      socket.getOutputStream().write("ping\n".getBytes(UTF_8));
      assertEquals("ping\n", new String(socket.getInputStream().readNBytes(5), UTF_8));
    }
  }
}
