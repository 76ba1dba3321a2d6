package manifest_test

import (
	"testing"

	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestARepositorysPagesStandForRawFiles(t *testing.T) {
	const raw = "https://raw.githubusercontent.com/o/r/"
	for page, want := range map[string]string{
		"https://github.com/o/r":                              raw + "HEAD/server.json",
		"www.github.com/o/r.git/?tab=readme#x":                raw + "HEAD/server.json",
		"git@github.com:o/r.git":                              raw + "HEAD/server.json",
		"https://github.com/o/r/tree/v1/src/a%20b":            raw + "v1/src/a%20b/server.json",
		"https://github.com/o/r/blob/feat/x/.mcp.json#L3":     raw + "feat/x/.mcp.json",
		"https://gitlab.com/g/sub/r":                          "https://gitlab.com/g/sub/r/-/raw/HEAD/server.json",
		"https://gitlab.com/g/r/-/tree/main/a?ref_type=heads": "https://gitlab.com/g/r/-/raw/main/a/server.json",
		"https://git.test/g/r/-/blob/main/README.md":          "https://git.test/g/r/-/raw/main/README.md",
		"https://github.com/o/r/releases/download/v1/a.json":  "https://github.com/o/r/releases/download/v1/a.json",
		"https://github.com.other.test/o/r":                   "https://github.com.other.test/o/r",
	} {
		got, err := manifest.Locations(secret.New(page))
		if err != nil || !manifest.IsAddress(page) || got[0].URL.Reveal() != want {
			t.Errorf("%s: got %s, %v; want %s", page, got[0].URL.Reveal(), err, want)
		}
	}
	if _, err := manifest.Locations(secret.New("file:///etc/passwd")); err == nil {
		t.Error("a file: address was accepted")
	}
}
