// Package sweep has two versions of an operator that mails each Greeting once, through a Job.
package sweep

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.test/greetings"
)

// Careless has a bug: if anything fails once the Job is stored, the next try makes a second Job.
type Careless struct{ client.Client }

// Reconcile implements reconcile.Reconciler.
func (r Careless) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var greeting greetings.Greeting
	if err := r.Get(ctx, request.NamespacedName, &greeting); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if greeting.Status.ObservedGeneration == greeting.Generation {
		return ctrl.Result{}, nil
	}
	job := mailJob(&greeting)
	job.GenerateName = greeting.Name + "-"
	if err := r.Create(ctx, job); err != nil {
		return ctrl.Result{}, err
	}
	greeting.Status.ObservedGeneration = greeting.Generation
	return ctrl.Result{}, r.Status().Update(ctx, &greeting)
}

func mailJob(greeting *greetings.Greeting) *batchv1.Job {
	container := corev1.Container{Name: "mail", Image: "example.test/mail", Args: []string{greeting.Spec.Name}}
	pod := corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{container}}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: greeting.Namespace},
		Spec:       batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: pod}},
	}
}
