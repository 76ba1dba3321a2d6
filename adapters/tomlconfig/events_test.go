package tomlconfig_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/tomlconfig"
	"github.com/toolgate/toolgate/core/config"
)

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
