package greetings

import (
	"testing"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// BenchmarkStart times the start of the control plane that KUBEBUILDER_ASSETS holds.
func BenchmarkStart(b *testing.B) {
	ctrl.SetLogger(logr.Discard())
	for range b.N {
		environment := &envtest.Environment{}
		if _, err := environment.Start(); err != nil {
			b.Fatal(err)
		}
		b.StopTimer()
		if err := environment.Stop(); err != nil {
			b.Fatal(err)
		}
		b.StartTimer()
	}
}
