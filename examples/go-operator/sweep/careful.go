package sweep

import (
	"context"
	"fmt"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.test/greetings"
)

// Careful gives the Job the same name at each try, so the server refuses a second one.
type Careful struct{ client.Client }

// Reconcile implements reconcile.Reconciler.
func (r Careful) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var greeting greetings.Greeting
	if err := r.Get(ctx, request.NamespacedName, &greeting); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if greeting.Status.ObservedGeneration == greeting.Generation {
		return ctrl.Result{}, nil
	}
	job := mailJob(&greeting)
	job.Name = fmt.Sprintf("mail-%s-%d", greeting.UID, greeting.Generation)
	if err := r.Create(ctx, job); client.IgnoreAlreadyExists(err) != nil {
		return ctrl.Result{}, err
	}
	greeting.Status.ObservedGeneration = greeting.Generation
	return ctrl.Result{}, r.Status().Update(ctx, &greeting)
}
