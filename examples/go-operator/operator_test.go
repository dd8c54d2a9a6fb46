// An ordinary envtest suite. KUBEBUILDER_ASSETS alone decides which server it runs on:
//
//	KUBEBUILDER_ASSETS=$(apiserver envtest .envtest) go test
package greetings

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

func TestOperator(t *testing.T) {
	ctrl.SetLogger(logr.Discard())
	AddToScheme(scheme.Scheme)
	environment := &envtest.Environment{
		CRDDirectoryPaths:     []string{"testdata/crd.yaml"},
		WebhookInstallOptions: envtest.WebhookInstallOptions{Paths: []string{"testdata/webhooks.yaml"}},
	}
	config, err := environment.Start()
	must(t, err)
	t.Cleanup(func() { must(t, environment.Stop()) })
	startOperator(t, environment)
	api, err := client.New(config, client.Options{})
	must(t, err)
	ctx := t.Context()

	t.Run("the operator holds the lease", func(t *testing.T) {
		var lease coordinationv1.Lease
		must(t, api.Get(ctx, key("greetings"), &lease))
		if lease.Spec.HolderIdentity == nil {
			t.Fatal("the lease has no holder")
		}
	})

	t.Run("a greeting is defaulted and reconciled", func(t *testing.T) {
		greeting := &Greeting{ObjectMeta: named("world"), Spec: GreetingSpec{Name: "world"}}
		must(t, api.Create(ctx, greeting))
		eventually(t, func() bool {
			return api.Get(ctx, key("world"), greeting) == nil && greeting.Status.ObservedGeneration == 1
		})
		var card corev1.ConfigMap
		must(t, api.Get(ctx, key("world"), &card))
		if card.Data["text"] != "Hello, world" {
			t.Fatalf("the ConfigMap holds %v", card.Data)
		}
	})

	t.Run("a greeting without a name is refused", func(t *testing.T) {
		err := api.Create(ctx, &Greeting{ObjectMeta: named("nobody")})
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "a greeting needs a name") {
			t.Fatalf("got %v", err)
		}
	})

	t.Run("the old version is converted", func(t *testing.T) {
		must(t, api.Create(ctx, &BetaGreeting{ObjectMeta: named("old"), Spec: BetaGreetingSpec{Who: "moon"}}))
		var greeting Greeting
		must(t, api.Get(ctx, key("old"), &greeting))
		if greeting.Spec != (GreetingSpec{Name: "moon", Salutation: "Hello"}) {
			t.Fatalf("got %+v", greeting.Spec)
		}
	})

	t.Run("a user has only the rights that were granted", func(t *testing.T) {
		user, err := environment.AddUser(envtest.User{Name: "reader", Groups: []string{"readers"}}, nil)
		must(t, err)
		reader, err := client.New(user.Config(), client.Options{})
		must(t, err)
		list := func() error { return reader.List(ctx, &GreetingList{}, client.InNamespace("default")) }
		if err := list(); !apierrors.IsForbidden(err) {
			t.Fatalf("got %v", err)
		}
		rule := rbacv1.PolicyRule{APIGroups: []string{"example.test"}, Resources: []string{"greetings"}, Verbs: []string{"list"}}
		must(t, api.Create(ctx, &rbacv1.Role{ObjectMeta: named("read"), Rules: []rbacv1.PolicyRule{rule}}))
		must(t, api.Create(ctx, &rbacv1.RoleBinding{
			ObjectMeta: named("read"),
			RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: "read"},
			Subjects:   []rbacv1.Subject{{Kind: "Group", Name: "readers"}},
		}))
		eventually(t, func() bool { return list() == nil })
	})

	t.Run("the ConfigMap goes with its greeting", func(t *testing.T) {
		if !strings.Contains(os.Getenv("APISERVER_FLAGS"), "--controllers") {
			t.Skip("needs a garbage collector: set APISERVER_FLAGS=--controllers=default")
		}
		must(t, api.Delete(ctx, &Greeting{ObjectMeta: named("world")}))
		eventually(t, func() bool { return apierrors.IsNotFound(api.Get(ctx, key("world"), &corev1.ConfigMap{})) })
	})
}

// startOperator returns once the operator leads and its webhooks listen.
func startOperator(t *testing.T, environment *envtest.Environment) {
	serving := environment.WebhookInstallOptions
	manager, err := ctrl.NewManager(environment.Config, ctrl.Options{
		LeaderElection:          true,
		LeaderElectionID:        "greetings",
		LeaderElectionNamespace: "default",
		Metrics:                 metrics.Options{BindAddress: "0"},
		WebhookServer: webhook.NewServer(webhook.Options{
			Host:    serving.LocalServingHost,
			Port:    serving.LocalServingPort,
			CertDir: serving.LocalServingCertDir,
		}),
	})
	must(t, err)
	must(t, Setup(manager))
	ended := make(chan error, 1)
	go func() { ended <- manager.Start(t.Context()) }()
	select {
	case <-manager.Elected():
	case err := <-ended:
		t.Fatalf("the operator ended: %v", err)
	}
	t.Cleanup(func() { must(t, <-ended) })
	eventually(t, func() bool { return manager.GetWebhookServer().StartedChecker()(nil) == nil })
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "default", Name: name}
}

func key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: "default", Name: name}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	condition := func(context.Context) (bool, error) { return holds(), nil }
	must(t, wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, condition))
}
