// Runs against the cluster in KUBECONFIG, whose pod "shell" answers an exec as ../conftest.py says.
package clientgo

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
)

func connect(t *testing.T) (*rest.Config, *kubernetes.Clientset) {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	must(t, err)
	config.ContentType = runtime.ContentTypeProtobuf
	return config, kubernetes.NewForConfigOrDie(config)
}

func TestAnInformerSeesEachChangeInOrder(t *testing.T) {
	_, api := connect(t)
	ctx := t.Context()
	configMaps := api.CoreV1().ConfigMaps("default")
	watched := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "go-", Labels: map[string]string{"by": "go"}}}
	watched, err := configMaps.Create(ctx, watched, metav1.CreateOptions{})
	must(t, err)

	selector := informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = "by=go" })
	factory := informers.NewSharedInformerFactoryWithOptions(api, 0, selector)
	seen := make(chan string, 10)
	_, err = factory.Core().V1().ConfigMaps().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { seen <- "added" },
		UpdateFunc: func(_, changed any) { seen <- changed.(*corev1.ConfigMap).Data["state"] },
		DeleteFunc: func(any) { seen <- "deleted" },
	})
	must(t, err)
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	watched.Data = map[string]string{"state": "changed"}
	_, err = configMaps.Update(ctx, watched, metav1.UpdateOptions{})
	must(t, err)
	must(t, configMaps.Delete(ctx, watched.Name, metav1.DeleteOptions{}))
	for _, expected := range []string{"added", "changed", "deleted"} {
		if got := <-seen; got != expected {
			t.Fatalf("got %q, expected %q", got, expected)
		}
	}
}

func TestExec(t *testing.T) {
	config, api := connect(t)
	options := &corev1.PodExecOptions{Command: []string{"shout", "3"}, Stdin: true, Stdout: true, Stderr: true}
	url := api.CoreV1().RESTClient().Post().Namespace("default").Resource("pods").Name("shell").SubResource("exec").
		VersionedParams(options, scheme.ParameterCodec).URL()
	overSPDY, err := remotecommand.NewSPDYExecutor(config, "POST", url)
	must(t, err)
	overWebSocket, err := remotecommand.NewWebSocketExecutor(config, "GET", url.String())
	must(t, err)

	for name, executor := range map[string]remotecommand.Executor{"SPDY": overSPDY, "WebSocket": overWebSocket} {
		t.Run(name, func(t *testing.T) {
			var stdout, stderr bytes.Buffer
			streams := remotecommand.StreamOptions{Stdin: strings.NewReader("hello\n"), Stdout: &stdout, Stderr: &stderr}
			err := executor.StreamWithContext(t.Context(), streams)
			var exit exec.CodeExitError
			if !errors.As(err, &exit) || exit.Code != 3 || stdout.String() != "HELLO\n" || stderr.String() != "done\n" {
				t.Fatalf("got %v, with the outputs %q and %q", err, &stdout, &stderr)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
