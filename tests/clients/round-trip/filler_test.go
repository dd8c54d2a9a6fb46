package roundtrip

import (
	"fmt"
	"math/rand"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/randfill"
)

// filler sets every field by reflection, and leaves this share of the pointers, lists and maps out.
// The types that have an encoding of their own get only values which that can hold.
func filler(source rand.Source, absent float64) *randfill.Filler {
	return randfill.New().RandSource(source).NilChance(absent).NumElements(1, 2).Funcs(
		func(*metav1.TypeMeta, randfill.Continue) {},
		// A pointer to a zero value is not the same as none.
		func(number *int32, c randfill.Continue) {
			*number = int32(c.Uint32()) >> (c.Intn(3) * 16) * int32(c.Intn(2))
		},
		func(moment *metav1.Time, c randfill.Continue) { *moment = metav1.Unix(c.Int63n(1<<33), 0) },
		func(moment *metav1.MicroTime, c randfill.Continue) {
			*moment = metav1.NewMicroTime(time.UnixMicro(c.Int63n(1 << 53)))
		},
		func(amount *resource.Quantity, c randfill.Continue) {
			suffixes := []string{"", "m", "k", "Mi", "e3"}
			*amount = resource.MustParse(fmt.Sprint(c.Intn(5000), suffixes[c.Intn(len(suffixes))]))
		},
		func(value *intstr.IntOrString, c randfill.Continue) {
			if *value = intstr.FromInt32(c.Int31()); c.Bool() {
				*value = intstr.FromString(c.String(0))
			}
		},
		func(raw *runtime.RawExtension, c randfill.Continue) {
			raw.Raw = fmt.Appendf(nil, `{"count":%d}`, c.Int63())
		},
		func(fields *metav1.FieldsV1, c randfill.Continue) {
			*fields = *metav1.NewFieldsV1(fmt.Sprintf(`{"f:a%d":{}}`, c.Intn(100)))
		},
	)
}
