package sso_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/oauth/sso"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/secret"
)

// Successful sign-ins are tested with a whole gateway, in fixtures/e2e/gateway and fixtures/interop.
func TestFinishSaysWhyASignInFailedAndQuotesNoSecret(t *testing.T) {
	const redirect = "https://gateway.test/sso/callback"
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path != "/token" {
			fmt.Fprintf(w, `{"issuer":"%s","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token"}`, "http://"+r.Host)
			return
		}
		sent, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, sent)
	}))
	defer issuer.Close()
	provider := &sso.Provider{
		Settings: config.SSO{Issuer: issuer.URL, ClientID: "gateway"}, Client: issuer.Client(),
		Secret: func(context.Context) (secret.Text, error) { return secret.New("CANARY-secret"), nil },
	}
	seed := secret.New("seed")
	start, err := provider.Start(t.Context(), redirect, seed)
	if err != nil {
		t.Fatal(err)
	}
	authorize, _ := url.Parse(start)
	state := "state=" + authorize.Query().Get("state")

	for query, want := range map[string]string{
		"state=another&code=CANARY-code":  "did not start in this browser",
		state + "&iss=https://other.test": "another issuer",
		state + "&error=access_denied":    "the provider refused: access_denied",
		state + "&code=CANARY-code":       "invalid_client: check client_id under [gateway.sso], or set the client secret with `toolgate user sso-secret`",
	} {
		answer, _ := url.ParseQuery(query)
		_, err := provider.Finish(t.Context(), redirect, seed, answer)
		if err == nil {
			t.Errorf("%s was accepted", query)
		} else if got := commandline.Describe(err); !strings.Contains(got, want) || strings.Contains(got, "CANARY") {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
}
