package secret_test

import (
	stdjson "encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/core/store/secret"
)

func TestNothingShowsASecret(t *testing.T) {
	text := secret.New("hunter2")
	holder := struct {
		Public  secret.Text
		private secret.Text
		List    []secret.Text
	}{text, text, []secret.Text{text}}
	v1, _ := stdjson.Marshal(holder)
	v2, _ := json.Marshal(holder)
	shown := []string{string(v1), string(v2)}
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
		shown = append(shown, fmt.Sprintf(verb, text), fmt.Sprintf(verb, holder), fmt.Sprintf(verb, &holder))
	}
	for _, s := range shown {
		if strings.Contains(s, "hunter2") || strings.Contains(s, "68756e74657232") || !strings.Contains(s, "[secret]") {
			t.Errorf("shown as %s", s)
		}
	}
}

func TestTheContentIsKept(t *testing.T) {
	var text secret.Text
	if !text.IsZero() || text.Reveal() != "" || !secret.New("").IsZero() {
		t.Error("the empty secret is not zero")
	}
	if err := json.Unmarshal([]byte(`"a"`), &text); err != nil || text.Reveal() != "a" || text.IsZero() {
		t.Errorf("got %q, %v", text.Reveal(), err)
	}
	if !text.Equal(secret.New("a")) || text.Equal(secret.New("b")) {
		t.Error("Equal does not compare contents")
	}
}
