// An ordinary envtest suite, which both operators pass. In the folder above, the sweep finds the bug of one:
//
//	apiserver sweep -j 2 --user-agent operator -- go test ./sweep -run Careless
//	apiserver sweep -j 2 --user-agent operator -- go test ./sweep -run Careful
package sweep

import (
	"context"
	"errors"
	"log"
	"os"
	"testing"
	"time"

	"github.com/go-logr/logr"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"example.test/greetings"
)

var (
	environment = &envtest.Environment{CRDDirectoryPaths: []string{"../testdata/crd.yaml"}}
	scheme      = runtime.NewScheme()
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	greetings.AddToScheme(scheme)
	_, err := environment.Start()
	if err := errors.Join(err, batchv1.AddToScheme(scheme)); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	if err := environment.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func TestCareless(t *testing.T) {
	checkOneMail(t, "default", func(api client.Client) reconcile.Reconciler { return Careless{api} })
}

func TestCareful(t *testing.T) {
	checkOneMail(t, "kube-public", func(api client.Client) reconcile.Reconciler { return Careful{api} })
}

func checkOneMail(t *testing.T, namespace string, operator func(client.Client) reconcile.Reconciler) {
	startOperator(t, namespace, operator)
	api, err := client.New(environment.Config, client.Options{Scheme: scheme})
	must(t, err)

	greeting := &greetings.Greeting{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "world"}}
	must(t, api.Create(t.Context(), greeting))
	isMailed := func(ctx context.Context) (bool, error) {
		err := api.Get(ctx, client.ObjectKeyFromObject(greeting), greeting)
		return greeting.Status.ObservedGeneration == 1, err
	}
	must(t, wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, isMailed))

	var jobs batchv1.JobList
	must(t, api.List(t.Context(), &jobs, client.InNamespace(namespace)))
	if len(jobs.Items) != 1 {
		t.Fatalf("the greeting has %d Jobs", len(jobs.Items))
	}
}

func startOperator(t *testing.T, namespace string, operator func(client.Client) reconcile.Reconciler) {
	// This is how the sweep tells the operator's writes from the test's.
	config := rest.CopyConfig(environment.Config)
	config.UserAgent = "operator"

	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:  scheme,
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
		Metrics: metrics.Options{BindAddress: "0"},
	})
	must(t, err)
	builder := ctrl.NewControllerManagedBy(manager).Named(t.Name()).For(&greetings.Greeting{})
	must(t, builder.Complete(operator(manager.GetClient())))
	ended := make(chan error, 1)
	go func() { ended <- manager.Start(t.Context()) }()
	t.Cleanup(func() { must(t, <-ended) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
