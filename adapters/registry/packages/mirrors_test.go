package packages

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
}

func TestMirrorsNameTheUsersRegistriesWithoutLogins(t *testing.T) {
	if system := mirrorVariables([]string{"PREFIX=" + t.TempDir()}, t.TempDir()); len(system) > 0 {
		t.Skip("this machine names a Python index for everybody")
	}
	for name, c := range map[string]struct {
		environ, want string
		files         map[string]string
	}{
		"nothing": {},
		"variables before files": {
			environ: "NPM_CONFIG_REGISTRY=https://me:p@ss@a.test/npm/ UV_INDEX_URL=https://t@b.test PIP_INDEX_URL=https://c.test GOPROXY=https://u:p@d.test,direct",
			files:   map[string]string{".npmrc": "registry=https://other.test"},
			want:    "npm_config_registry=https://a.test/npm/ UV_INDEX_URL=https://b.test PIP_INDEX_URL=https://c.test GOPROXY=https://d.test,direct",
		},
		"npm's files": {
			environ: "HOST=a.test",
			files: map[string]string{
				".npmrc":           "; registry=https://old.test\nprefix=~/global\n@corp:registry = \"https://${HOST}/@corp/\"\n//a.test/:_authToken=secret\n",
				"global/etc/npmrc": "registry=https://b.test ; ours\n@corp:registry=https://other.test\n",
			},
			want: "npm_config_@corp:registry=https://a.test/@corp/ npm_config_registry=https://b.test",
		},
		"a key in the path": {
			files: map[string]string{".npmrc": "registry=https://a.test/k3Jd8fQ0zLx72mVbT9wRpY4c/team/"},
			want:  "npm_config_registry=https://a.test/secret/team/",
		},
		"uv's indexes": {
			files: map[string]string{".config/uv/uv.toml": "[[index]]\nurl='https://a.test'\n[[index]]\nurl='https://u:p@b.test'\ndefault=true\n[[index]]\nurl='https://c.test'\nexplicit=true\n"},
			want:  "UV_INDEX_URL=https://b.test UV_EXTRA_INDEX_URL=https://a.test",
		},
		"an extra index with a login is not followed by the public one": {
			environ: "UV_INDEX=corp=https://a.test",
			files:   map[string]string{".netrc": "machine a.test login u password p", ".pip/pip.conf": "[global]\nextra-index-url =\n  https://u:p@b.test\n  https://c.test\n"},
			want:    "UV_INDEX_URL=https://a.test UV_EXTRA_INDEX_URL=https://a.test PIP_INDEX_URL=https://b.test PIP_EXTRA_INDEX_URL=https://b.test https://c.test",
		},
		"a faulty uv.toml": {files: map[string]string{".config/uv/uv.toml": "index-url = https://a.test"}, want: "UV_INDEX_URL=file:///no-index"},
		"go env -w": {
			environ: "GOENV=~/go.env", files: map[string]string{"go.env": "GOPROXY=https://u:p@a.test|https://u:p@b.test\nGOPRIVATE=corp.test\n"},
			want: "GOPROXY=https://a.test|https://b.test GOPRIVATE=corp.test",
		},
	} {
		for _, saved := range []func(string) string{strings.Clone, func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }} {
			home := t.TempDir()
			for file, text := range c.files {
				write(t, filepath.Join(home, file), saved(text))
			}
			environ := strings.Fields(strings.ReplaceAll(c.environ+" PREFIX=~", "~", home))
			if diff := cmp.Diff(c.want, strings.Join(mirrorVariables(environ, home), " ")); diff != "" {
				t.Errorf("%s (-want +got):\n%s", name, diff)
			}
		}
	}
}

func TestAProgramsOwnRegistryComesBeforeTheUsers(t *testing.T) {
	f := &Folder{Dir: t.TempDir(), UserHome: t.TempDir(), Environ: []string{"npm_config_registry=https://user.test", "GOPROXY=https://u:p@go.test", "NPM_TOKEN=login"}}
	own := []string{"NPM_CONFIG_REGISTRY=https://own.test"}
	env, _, err := f.WithMirrors(own)
	if all := strings.Join(env, " "); err != nil || !strings.HasSuffix(all, "GOPROXY=https://go.test "+own[0]) || strings.Contains(all, "user.test") || strings.Contains(all, "login") {
		t.Errorf("got %s, %v", all, err)
	}
}

func TestALogIsShownWithoutLogins(t *testing.T) {
	home := t.TempDir()
	write(t, filepath.Join(home, ".npmrc"), "//a.test/:_authToken=token-canary\n")
	log := "npm warn old\nGET https://me:password@a.test/path-key/x?q=1 failed\n\nsent token-canary and \x1b[1mvariable-canary"
	got := launchedServer{Folder: &Folder{UserHome: home}}.logExcerpt([]byte(log), []string{"UV_INDEX_CORP_PASSWORD=variable-canary"})
	if !strings.HasPrefix(got, "  GET https://a.test failed\n  sent [secret] and") || strings.Contains(got, "canary") || strings.Contains(got, "\x1b") {
		t.Errorf("got %q", got)
	}
}
