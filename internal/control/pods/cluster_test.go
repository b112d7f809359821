package pods_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	authentication "k8s.io/api/authentication/v1"
	"k8s.io/client-go/rest"

	"github.com/writ-sandbox/writ/internal/control/pods"
)

// examples/kubernetes has the real API server. This has the answers that it would take a broken one to give.
func TestATokenProvesAPodOnlyForWritsAudienceAndNamespace(t *testing.T) {
	const uidKey = "authentication.kubernetes.io/pod-uid"
	answers := map[string]func(*authentication.TokenReviewStatus){
		"good":              func(*authentication.TokenReviewStatus) {},
		"unauthenticated":   func(s *authentication.TokenReviewStatus) { s.Authenticated = false },
		"no audience":       func(s *authentication.TokenReviewStatus) { s.Audiences = nil },
		"another namespace": func(s *authentication.TokenReviewStatus) { s.User.Username = "system:serviceaccount:ours-too:sandbox" },
		"bound to no pod":   func(s *authentication.TokenReviewStatus) { delete(s.User.Extra, uidKey) },
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review authentication.TokenReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		review.Status = authentication.TokenReviewStatus{Authenticated: true, Audiences: review.Spec.Audiences, User: authentication.UserInfo{
			Username: "system:serviceaccount:ours:sandbox",
			Extra:    map[string]authentication.ExtraValue{"authentication.kubernetes.io/pod-name": {"name"}, uidKey: {"uid"}},
		}}
		answers[review.Spec.Token](&review.Status)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}))
	defer server.Close()
	cluster := must(pods.Connect(&rest.Config{Host: server.URL}, "ours", "writ"))
	for token := range answers {
		name, uid, err := cluster.Review(t.Context(), token)
		equal(t, token+": "+must(name, err)+uid, token+": "+map[string]string{"good": "nameuid"}[token])
	}
}
