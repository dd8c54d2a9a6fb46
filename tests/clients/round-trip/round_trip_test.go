// Fills each kind in the file KINDS with generated values, and sends it through client-go in JSON and protobuf.
// See ../test_round_trip.py for what answers at CODEC_URL and SERVER_URL.
package roundtrip

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

var mediaTypes = []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf}

// From the +default markers of k8s.io/api. The server fills these in while it decodes.
var defaults = strings.Fields(`
	cachingMode=ReadWrite disruptionMode=map[single:map[]] fsType=ext4 fsType=xfs iscsiInterface=default
	keyring=/etc/ceph/keyring kind=Shared maxExpirationSeconds=86400 operator=Equal optional=false pool=rbd
	protocol=TCP readOnly=false replicas=1 service= storageMode=ThinProvisioned user=admin
`)

// A kind that the server's discovery lists.
type served struct {
	APIVersion string
	Kind       string
	// Where one is created, or empty.
	Path string
}

func (s served) gvk() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(s.APIVersion, s.Kind)
}

func TestEveryKindComesBackAsItWasSent(t *testing.T) {
	codec := connect(t, &rest.Config{Host: os.Getenv("CODEC_URL")})
	forEachSample(t, func(t *testing.T, _ served, sent runtime.Object) {
		for _, in := range mediaTypes {
			for _, out := range mediaTypes {
				back, err := post(t, codec, "/", sent, in).SetHeader("Accept", out).Do(t.Context()).Get()
				must(t, err)
				back.GetObjectKind().SetGroupVersionKind(sent.GetObjectKind().GroupVersionKind())
				expected, found := asJSON(t, sent), asJSON(t, back)
				removeDefaults(found, expected)
				if !reflect.DeepEqual(expected, found) {
					t.Fatalf("from %s to %s:\n%s", in, out, diff.Diff(expected, found))
				}
			}
		}
	})
}

// Hardly any generated object is valid. But the server must know each field, and judge both encodings alike.
func TestTheServerReadsEveryField(t *testing.T) {
	server := connect(t, &rest.Config{Host: os.Getenv("SERVER_URL")})
	forEachSample(t, func(t *testing.T, kind served, sent runtime.Object) {
		metadata, err := meta.Accessor(sent)
		if kind.Path == "" || err != nil {
			return
		}
		metadata.SetNamespace("")
		metadata.SetResourceVersion("")
		codes := make([]int, len(mediaTypes))
		for index, in := range mediaTypes {
			request := post(t, server, kind.Path, sent, in).Param("dryRun", "All").Param("fieldValidation", "Strict")
			result := request.Do(t.Context()).StatusCode(&codes[index])
			if codes[index] == 0 || codes[index] >= http.StatusInternalServerError || isUnreadable(result.Error()) {
				t.Fatalf("in %s: %v", in, result.Error())
			}
		}
		if codes[0] != codes[1] {
			t.Fatalf("%v are answered with %v", mediaTypes, codes)
		}
	})
}

func forEachSample(t *testing.T, check func(*testing.T, served, runtime.Object)) {
	text, err := os.ReadFile(os.Getenv("KINDS"))
	must(t, err)
	var kinds []served
	must(t, json.Unmarshal(text, &kinds))
	samples, err := strconv.Atoi(os.Getenv("SAMPLES"))
	must(t, err)
	for _, kind := range kinds {
		t.Run(kind.APIVersion+"/"+kind.Kind, func(t *testing.T) {
			for seed := range samples {
				sample, err := scheme.Scheme.New(kind.gvk())
				must(t, err)
				// The first sample has every field.
				filler(rand.NewSource(int64(seed)), min(float64(seed), 1)*0.3).Fill(sample)
				sample.GetObjectKind().SetGroupVersionKind(kind.gvk())
				check(t, kind, sample)
			}
		})
	}
}

func connect(t *testing.T, config *rest.Config) *rest.RESTClient {
	config.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(config)
	must(t, err)
	return client
}

func post(t *testing.T, client *rest.RESTClient, path string, obj runtime.Object, mediaType string) *rest.Request {
	info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
	body, err := runtime.Encode(info.Serializer, obj)
	must(t, err)
	return client.Post().AbsPath(path).SetHeader("Content-Type", mediaType).Body(body)
}

func asJSON(t *testing.T, obj runtime.Object) any {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	must(t, err)
	return fields
}

// removeDefaults takes out of what came back the defaults of the fields that were sent without a value.
func removeDefaults(back, sent any) {
	switch back := back.(type) {
	case []any:
		if sent, _ := sent.([]any); len(sent) == len(back) {
			for index := range back {
				removeDefaults(back[index], sent[index])
			}
		}
	case map[string]any:
		sent, _ := sent.(map[string]any)
		for name, value := range back {
			if sent[name] == nil && slices.Contains(defaults, fmt.Sprintf("%s=%v", name, value)) {
				delete(back, name)
				delete(sent, name)
			}
			// In a map, Go does not tell nil bytes or a nil list from empty ones.
			if was, found := sent[name]; found && was == nil && (value == "" || reflect.DeepEqual(value, []any{})) {
				back[name] = nil
			}
			removeDefaults(value, sent[name])
		}
	}
}

func isUnreadable(err error) bool {
	return err != nil && strings.Contains(err.Error(), "cannot be handled as")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
