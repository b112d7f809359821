package pods

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	authentication "k8s.io/api/authentication/v1"
	core "k8s.io/api/core/v1"
	statuses "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
)

const (
	// Audience is Writ's own, so a pod's token for it is good for nothing else, and no other token is good here.
	Audience = "writ"
	// installationLabel is on an installation's pod templates and sandbox pods.
	installationLabel = "writ/installation"
	// apiPatience bounds each call to the API server.
	apiPatience = 10 * time.Second
)

// Cluster is what Writ asks of Kubernetes, within one installation.
type Cluster interface {
	Templates(ctx context.Context) ([]core.PodTemplate, error)
	Create(ctx context.Context, pod *core.Pod) (uid string, err error)
	// Status of a pod that is not there is that it has failed.
	Status(ctx context.Context, name string) (core.PodStatus, error)
	// Delete leaves alone a later pod with that name, unless uid is empty. It may be repeated.
	Delete(ctx context.Context, name, uid string) error
	// List returns a page of pods, and where to go on, which is empty after the last.
	List(ctx context.Context, from string) (page []core.Pod, next string, err error)
	// Review returns the pod that a token is bound to, or empty names if it proves none.
	Review(ctx context.Context, token string) (name, uid string, err error)
}

type apiServer struct {
	client                  *rest.RESTClient
	namespace, installation string
}

// InCluster reaches the API server as this pod's service account. It calls nothing yet, so a replica can start while that is down.
func InCluster(installation string) (Cluster, error) {
	config, configErr := rest.InClusterConfig()
	namespace, err := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	if configErr != nil || err != nil {
		return nil, errors.New("--kubernetes works only in a pod that has a service account's token")
	}
	return Connect(config, strings.TrimSpace(string(namespace)), installation)
}

// Connect reaches an API server.
func Connect(config *rest.Config, namespace, installation string) (Cluster, error) {
	if problems := validation.IsValidLabelValue(installation); len(problems) > 0 {
		return nil, fmt.Errorf("--kubernetes: %s", problems[0])
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(core.AddToScheme(scheme), authentication.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/api", &core.SchemeGroupVersion, serializer.NewCodecFactory(scheme).WithoutConversion()
	// The API server limits rates itself.
	config.UserAgent, config.QPS, config.Timeout = "writ", -1, apiPatience
	client, err := rest.RESTClientFor(config)
	return apiServer{client, namespace, installation}, err
}

func (a apiServer) list(resource string) *rest.Request {
	return a.client.Get().Namespace(a.namespace).Resource(resource).Param("labelSelector", installationLabel+"="+a.installation)
}

func (a apiServer) pods(verb string) *rest.Request {
	return a.client.Verb(verb).Namespace(a.namespace).Resource("pods")
}

func (a apiServer) Templates(ctx context.Context) ([]core.PodTemplate, error) {
	var found core.PodTemplateList
	err := a.list("podtemplates").Do(ctx).Into(&found)
	return found.Items, err
}

func (a apiServer) Create(ctx context.Context, pod *core.Pod) (string, error) {
	var created core.Pod
	meta.SetMetaDataLabel(&pod.ObjectMeta, installationLabel, a.installation)
	err := a.pods("POST").Body(pod).Do(ctx).Into(&created)
	return string(created.UID), err
}

func (a apiServer) Status(ctx context.Context, name string) (core.PodStatus, error) {
	var pod core.Pod
	err := a.pods("GET").Name(name).Do(ctx).Into(&pod)
	if statuses.IsNotFound(err) {
		return core.PodStatus{Phase: core.PodFailed, Reason: "Deleted"}, nil
	}
	return pod.Status, err
}

func (a apiServer) Delete(ctx context.Context, name, uid string) error {
	var options meta.DeleteOptions
	if uid != "" {
		options.Preconditions = &meta.Preconditions{UID: new(types.UID(uid))}
	}
	if err := a.pods("DELETE").Name(name).Body(&options).Do(ctx).Error(); !statuses.IsNotFound(err) && !statuses.IsConflict(err) {
		return err
	}
	return nil
}

func (a apiServer) List(ctx context.Context, from string) ([]core.Pod, string, error) {
	var found core.PodList
	err := a.list("pods").Param("limit", "250").Param("continue", from).Do(ctx).Into(&found)
	return found.Items, found.Continue, err
}

func (a apiServer) Review(ctx context.Context, token string) (name, uid string, err error) {
	review := authentication.TokenReview{
		TypeMeta: meta.TypeMeta{APIVersion: authentication.SchemeGroupVersion.String(), Kind: "TokenReview"},
		Spec:     authentication.TokenReviewSpec{Token: token, Audiences: []string{Audience}},
	}
	body, err := json.Marshal(review)
	if err == nil {
		err = a.client.Post().AbsPath("/apis", review.APIVersion, "tokenreviews").SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Into(&review)
	}
	user := review.Status.User
	names, uids := user.Extra["authentication.kubernetes.io/pod-name"], user.Extra["authentication.kubernetes.io/pod-uid"]
	// An authenticator that knows nothing of audiences returns none.
	if err != nil || !review.Status.Authenticated || !slices.Contains(review.Status.Audiences, Audience) ||
		!strings.HasPrefix(user.Username, "system:serviceaccount:"+a.namespace+":") || len(names) != 1 || len(uids) != 1 {
		return "", "", err
	}
	return names[0], uids[0], nil
}
