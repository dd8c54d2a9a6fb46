package greetings

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/conversion"
)

// Greeting is example.test/v1, the version that is stored.
type Greeting struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              GreetingSpec   `json:"spec"`
	Status            GreetingStatus `json:"status,omitempty"`
}

// GreetingSpec says whom to greet, and how.
type GreetingSpec struct {
	Name       string `json:"name,omitempty"`
	Salutation string `json:"salutation,omitempty"`
}

// GreetingStatus says which spec the ConfigMap shows.
type GreetingStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// GreetingList is a list of Greetings.
type GreetingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Greeting `json:"items"`
}

// BetaGreeting is example.test/v1beta1, where the name was called "who".
type BetaGreeting struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              BetaGreetingSpec `json:"spec"`
	Status            GreetingStatus   `json:"status,omitempty"`
}

// BetaGreetingSpec is the spec of a BetaGreeting.
type BetaGreetingSpec struct {
	Who        string `json:"who,omitempty"`
	Salutation string `json:"salutation,omitempty"`
}

// AddToScheme registers both versions.
func AddToScheme(scheme *runtime.Scheme) {
	v1 := schema.GroupVersion{Group: "example.test", Version: "v1"}
	beta := schema.GroupVersion{Group: "example.test", Version: "v1beta1"}
	scheme.AddKnownTypes(v1, &Greeting{}, &GreetingList{})
	scheme.AddKnownTypeWithName(beta.WithKind("Greeting"), &BetaGreeting{})
	metav1.AddToGroupVersion(scheme, v1)
	metav1.AddToGroupVersion(scheme, beta)
}

// Hub marks the version that the others convert to.
func (*Greeting) Hub() {}

// ConvertTo implements conversion.Convertible.
func (beta *BetaGreeting) ConvertTo(hub conversion.Hub) error {
	greeting := hub.(*Greeting)
	greeting.ObjectMeta = beta.ObjectMeta
	greeting.Spec = GreetingSpec{Name: beta.Spec.Who, Salutation: beta.Spec.Salutation}
	greeting.Status = beta.Status
	return nil
}

// ConvertFrom implements conversion.Convertible.
func (beta *BetaGreeting) ConvertFrom(hub conversion.Hub) error {
	greeting := hub.(*Greeting)
	beta.ObjectMeta = greeting.ObjectMeta
	beta.Spec = BetaGreetingSpec{Who: greeting.Spec.Name, Salutation: greeting.Spec.Salutation}
	beta.Status = greeting.Status
	return nil
}

// DeepCopyObject implements runtime.Object.
func (greeting *Greeting) DeepCopyObject() runtime.Object {
	copied := *greeting
	greeting.ObjectMeta.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

// DeepCopyObject implements runtime.Object.
func (beta *BetaGreeting) DeepCopyObject() runtime.Object {
	copied := *beta
	beta.ObjectMeta.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

// DeepCopyObject implements runtime.Object.
func (list *GreetingList) DeepCopyObject() runtime.Object {
	copied := GreetingList{TypeMeta: list.TypeMeta, ListMeta: *list.ListMeta.DeepCopy()}
	for _, item := range list.Items {
		copied.Items = append(copied.Items, *item.DeepCopyObject().(*Greeting))
	}
	return &copied
}
