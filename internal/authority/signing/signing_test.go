package signing_test

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/writ-sandbox/writ/internal/authority/signing"
)

var (
	key, stranger = signing.KeyFromSeed([32]byte{1}), signing.KeyFromSeed([32]byte{2})
	keys          = signing.KeySet{key.ID: key.Public()}
)

func TestW1OnlyAKnownKeysTokenOfTheRightTypeVerifies(t *testing.T) {
	signed := func(token string, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		return token
	}
	claims := jwt.RegisteredClaims{Subject: "box"}
	withMethod := func(method jwt.SigningMethod, secret any) string {
		token := jwt.NewWithClaims(method, claims)
		token.Header["typ"], token.Header["kid"] = "test", key.ID
		return signed(token.SignedString(secret))
	}
	good := signed(key.Sign("test", claims))
	var read jwt.RegisteredClaims
	if err := keys.Verify("test", good, &read); err != nil || read.Subject != "box" {
		t.Fatalf("a good token gave %+v and %v", read, err)
	}

	impostor := stranger
	impostor.ID = key.ID
	parts := strings.Split(good, ".")
	for name, test := range map[string]struct{ token, want string }{
		"another type":           {signed(key.Sign("other", claims)), "not a test"},
		"an unknown key":         {signed(stranger.Sign("test", claims)), "key is unknown"},
		"a known key's ID":       {signed(impostor.Sign("test", claims)), "signature is invalid"},
		"alg none":               {withMethod(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType), "method none is invalid"},
		"HMAC of the public key": {withMethod(jwt.SigningMethodHS256, []byte(key.Public())), "method HS256 is invalid"},
		"edited claims":          {parts[0] + "." + base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"x"}`)) + "." + parts[2], "signature is invalid"},
		"no signature":           {parts[0] + "." + parts[1] + ".", "signature is invalid"},
		// The last character's low bits carry nothing.
		"a second spelling": {good[:len(good)-1] + string(good[len(good)-1]+1), "malformed"},
		"nothing":           {"", "malformed"},
	} {
		if err := keys.Verify("test", test.token, &jwt.RegisteredClaims{}); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

// The key and its thumbprint are those of RFC 8037, appendix A.
func TestAKeysIDIsItsThumbprint(t *testing.T) {
	seed, err := base64.RawURLEncoding.DecodeString("nWGxne_9WmC6hEr0kuwsxERJxWl7MmkZcDusAxyuf2A")
	if err != nil {
		t.Fatal(err)
	}
	if id := signing.KeyFromSeed([32]byte(seed)).ID; id != "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k" {
		t.Fatalf("the ID is %s", id)
	}
}

func TestAKeySetSurvivesJSONAndHoldsOnlyEd25519(t *testing.T) {
	set := signing.KeySet{key.ID: key.Public(), stranger.ID: stranger.Public()}
	data, err := json.Marshal(set)
	if err != nil {
		t.Fatal(err)
	}
	var read signing.KeySet
	if err := json.Unmarshal(data, &read); err != nil || !reflect.DeepEqual(read, set) {
		t.Fatalf("%s gave %v and %v", data, read, err)
	}
	for old, bad := range map[string]string{"Ed25519": "X25519", `"x":"`: `"x":"AAAA`} {
		if edited := strings.Replace(string(data), old, bad, 1); json.Unmarshal([]byte(edited), &read) == nil {
			t.Errorf("accepted %s", edited)
		}
	}
}
