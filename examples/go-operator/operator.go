// Package greetings is a small operator: it keeps a ConfigMap for each Greeting.
package greetings

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// Setup adds the controller, and the admission and conversion webhooks.
func Setup(manager ctrl.Manager) error {
	err := ctrl.NewWebhookManagedBy(manager).For(&Greeting{}).WithDefaulter(rules{}).WithValidator(rules{}).Complete()
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(manager).
		For(&Greeting{}).
		Owns(&corev1.ConfigMap{}).
		Complete(reconciler{manager.GetClient()})
}

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var greeting Greeting
	if err := r.Get(ctx, request.NamespacedName, &greeting); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	card := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: greeting.Namespace, Name: greeting.Name}}
	_, err := ctrl.CreateOrUpdate(ctx, r, card, func() error {
		card.Data = map[string]string{"text": greeting.Spec.Salutation + ", " + greeting.Spec.Name}
		return ctrl.SetControllerReference(&greeting, card, r.Scheme())
	})
	if err != nil {
		return ctrl.Result{}, err
	}
	greeting.Status.ObservedGeneration = greeting.Generation
	return ctrl.Result{}, r.Status().Update(ctx, &greeting)
}

type rules struct{}

func (rules) Default(_ context.Context, object runtime.Object) error {
	if spec := &object.(*Greeting).Spec; spec.Salutation == "" {
		spec.Salutation = "Hello"
	}
	return nil
}

func (rules) ValidateCreate(_ context.Context, object runtime.Object) (admission.Warnings, error) {
	if object.(*Greeting).Spec.Name == "" {
		return nil, errors.New("a greeting needs a name")
	}
	return nil, nil
}

func (r rules) ValidateUpdate(ctx context.Context, _, object runtime.Object) (admission.Warnings, error) {
	return r.ValidateCreate(ctx, object)
}

func (rules) ValidateDelete(context.Context, runtime.Object) (admission.Warnings, error) {
	return nil, nil
}
