package tomlconfig_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/core/store/config"
)

func TestConfigKeepsTheDefaultOfEveryKeyLeftOut(t *testing.T) {
	home, want := t.TempDir(), config.Default()
	loads := func() {
		t.Helper()
		got, err := tomlconfig.Load(home)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
	}
	loads()

	write(t, filepath.Join(home, "config.toml"), "\ufeff[approvals]\r\nhold = ' 0s'\r\n[registry]\r\nurl = ''")
	want.Approvals.Hold = 0
	loads()

	write(t, filepath.Join(home, "config.toml"), `
		approvals = { ttl = "1h30m", hold = "2s", ask_in_client = false, max_pending = 1, notify_command = ["say", " two words"] }
		audit.max_size_mib = 1_000_000
		network.ca_file = "certs/ca.pem"
		oauth = { client_metadata_url = "https://tools.example/client.json", callback_port = 65535 }
		registry.url = "http://127.0.0.1:8080"`)
	want.Approvals = config.Approvals{TTL: 90 * time.Minute, Hold: 2 * time.Second, NotInClient: true, MaxPending: 1, NotifyCommand: []string{"say", " two words"}}
	want.Audit = config.Audit{MaxSizeMiB: 1_000_000}
	want.Network = config.Network{CAFile: filepath.Join(home, "certs", "ca.pem")}
	want.OAuth = config.OAuth{ClientMetadataURL: "https://tools.example/client.json", CallbackPort: 65535}
	want.Registry = config.Registry{URL: "http://127.0.0.1:8080"}
	loads()
}

func TestInvalidSettingsAreReportedWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"\n[aprovals]":                                        `did you mean "approvals"`,
		"\nttl = '5m'":                                        "it belongs under [approvals]",
		"[approvals]\nTTL = '5m'":                             `did you mean "ttl"`,
		"[approvals]\nttl = 300":                              "with the unit",
		"[approvals]\nttl = '0s'":                             "at least",
		"[approvals]\nhold = '-1s'":                           "at least",
		"[approvals]\nmax_pending = 0":                        "from 1 to",
		"[approvals]\nnotify_command = 'say hush'":            "without a shell",
		"[approvals]\nnotify_command = ['']":                  "start with a program",
		"\n[redaction]\ndetect = ['secrets']":                 "it belongs in an agent's agent.toml",
		"[audit]\nmax_size_mib = '5'":                         "without quotes",
		"[oauth]\ncallback_port = 65536":                      "to 65535",
		"[oauth]\nclient_metadata_url = 'http://a.test/hush'": "https://",
		"[registry]\nurl = 'registry.example/hush'":           "https://",
	} {
		path := filepath.Join(t.TempDir(), "config.toml")
		write(t, path, text)
		_, err := tomlconfig.Load(filepath.Dir(path))
		if err == nil || !strings.HasPrefix(err.Error(), path+":2: ") || !strings.Contains(commandline.Describe(err), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: %v; want line 2 and %s", text, err, want)
		}
	}
}

func TestEventSettingsHoldOnBothSidesOfTheirLimits(t *testing.T) {
	for line, change := range map[string]func(*config.Events){
		"max_age_ms = 999":                           nil,
		"max_age_ms = 1000":                          func(c *config.Events) { c.MaxAge = time.Second },
		"max_age_ms = 604800000":                     func(c *config.Events) { c.MaxAge = 7 * 24 * time.Hour },
		"max_age_ms = 604800001":                     nil,
		"poll_floor_ms = 999":                        nil,
		"poll_floor_ms = 1000":                       func(c *config.Events) { c.PollFloor = time.Second },
		"max_poll_subscriptions = 1":                 func(c *config.Events) { c.MaxPollSubscriptions = 1 },
		"webhook_rate_per_minute = 0":                nil,
		"webhook_rate_per_minute = 1":                func(c *config.Events) { c.WebhookRate = 1 },
		"keep_events = 5":                            func(c *config.Events) { c.KeepEvents = 5 },
		"keep_mib = 2":                               func(c *config.Events) { c.KeepBytes = 2 << 20 },
		"keep_days = 1":                              func(c *config.Events) { c.KeepFor = 24 * time.Hour },
		`public_base_url = ""`:                       func(*config.Events) {},
		`public_base_url = "http://localhost:1/in"`:  func(c *config.Events) { c.PublicBaseURL = "http://localhost:1/in" },
		`public_base_url = "http://tools.example/"`:  nil,
		`public_base_url = "https://a:b@c.example/"`: nil,
	} {
		home := t.TempDir()
		if err := os.WriteFile(filepath.Join(home, "config.toml"), []byte("[mcp_events]\n"+line), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := tomlconfig.Load(home)
		if change == nil {
			if err == nil || !strings.Contains(err.Error(), strings.Fields(line)[0]) {
				t.Errorf("%s: got %v", line, err)
			}
			continue
		}
		want := config.Default().Events
		change(&want)
		if diff := cmp.Diff(want, got.Events); diff != "" {
			t.Errorf("%s: %v\n%s", line, err, diff)
		}
	}
}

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

func TestInvalidGatewaySettingsAreRefused(t *testing.T) {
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
		if err == nil || !strings.HasPrefix(err.Error(), path+":2: ") || !strings.Contains(commandline.Describe(err), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: %v; want line 2 and %s", text, err, want)
		}
	}
}
