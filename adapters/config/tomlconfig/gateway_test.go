package tomlconfig_test

import (
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/core/store/config"
)

func TestGatewaySettingsAreSpelledAsABrowserWould(t *testing.T) {
	home := t.TempDir()
	write(t, filepath.Join(home, "config.toml"), `
		[gateway]
		listen = "[::1]:0"
		public_url = " HTTPS://Tools.Example.com:443/ "
		allowed_origins = ["http://nas:18889"]
		trusted_proxies = ["127.0.0.1", "10.1.2.3/8"]
		serve_client_metadata = true
		[gateway.sso]
		issuer = "https://id.example.com/"
		client_id = "toolgate"
		scopes = ["email"]
		admins = ["ops"]`)
	want := config.Gateway{
		Listen: "[::1]:0", PublicURL: "https://tools.example.com", AllowedOrigins: []string{"http://nas:18889"}, ServeClientMetadata: true,
		TrustedProxies: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32"), netip.MustParsePrefix("10.0.0.0/8")},
		SSO: config.SSO{
			Issuer: "https://id.example.com/", ClientID: "toolgate", Scopes: []string{"openid", "email"},
			NameClaim: "email", RoleClaim: "groups", Admins: []string{"ops"},
		},
	}
	got, err := tomlconfig.Load(home)
	if diff := cmp.Diff(want, got.Gateway, cmpopts.EquateComparable(netip.Prefix{})); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestGatewayFaults(t *testing.T) {
	for text, want := range map[string]string{
		"[gateway]\nlisten = '18889'":                                        "an address and a port",
		"[gateway]\nlisten = 'localhost:65536'":                              "an address and a port",
		"[gateway]\npublic_url = 'https://a.test/hush'":                      "no path",
		"[gateway]\nallowed_origins = ['https://*.a.test']":                  "no wildcard",
		"[gateway]\ntrusted_proxies = ['nginx']":                             "addresses and ranges",
		"[gateway]\nserve_client_metadata = true":                            "needs a public_url",
		"[gateway.sso]\nclient_secret = 'hush'":                              "toolgate user sso-secret",
		"\n[gateway.sso]\nissuer = 'https://a.test'":                         `needs "client_id"`,
		"\n[gateway.sso]\nissuer = 'https://a.test'\nclient_id = 'toolgate'": "lets nobody in",
		"[gateway.sso]\nissuer = 'http://a.test'\nclient_id = 'toolgate'":    "use https",
	} {
		path := filepath.Join(t.TempDir(), "config.toml")
		write(t, path, text)
		_, err := tomlconfig.Load(filepath.Dir(path))
		if err == nil || !strings.HasPrefix(err.Error(), path+":2: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: %v; want line 2 and %s", text, err, want)
		}
	}
}
