package scan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/registry/scan"
)

func TestALaunchIsReadAsItsLauncherWould(t *testing.T) {
	for line, want := range map[string]string{
		"npx a --registry x":                                   "a with [] runs  [--registry x] by []",
		"/opt/node/bin/npx -y @s/a@^1 -y":                      "@s/a@^1 with [] runs  [-y] by []",
		"cmd /c npx.cmd -q a@next":                             "a@next with [] runs  [] by []",
		"npx -p a --package=b run x":                           "a with [b] runs run [x] by []",
		"npx --registry r --@my_co:registry=s a":               "a with [] runs  [] by [{registry r} {@my_co:registry s}]",
		"npm --offline exec a --registry r -- --flag":          "a with [] runs  [--flag] by [{offline } {registry r}]",
		"uvx -p 3.12 a[x]==1 -v":                               "a[x]==1 with [] runs  [-v] by [{python 3.12}]",
		"uv -q tool run --with b>1,<3,c[x,y] -f d --from a go": "a with [b>1,<3 c[x,y]] runs go [] by [{find-links d}]",
		"npx -c a":             "",
		"npx --unknown a b":    "",
		"npx":                  "",
		"npm run a":            "",
		"uv run a":             "",
		"uvx python@3.12 a.py": "",
		"cmd /c npx a&b":       "",
		"bunx a":               "",
	} {
		var got string
		if l, ok := scan.ParseLauncherCommand(new(parse(line))); ok {
			got = fmt.Sprintf("%s with %v runs %s %v by %v", l.Package.Spec, l.With, l.Program, l.Args, l.Options)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestALaunchsDigestChangesOnlyWithWhatIsInstalled(t *testing.T) {
	digest := func(line string) string {
		l, _ := scan.ParseLauncherCommand(new(parse(line)))
		return l.Digest()
	}
	for line, same := range map[string]bool{
		"npm exec -y a -- b": true, "API_KEY=k NPM_TOKEN=t HTTPS_PROXY=p npx a": true, "npx -p a other": true,
		"npx a@1": false, "uvx a": false, "npx --registry r a": false, "npm_config_registry=r npx a": false, "npx -p a -p b a": false,
	} {
		if got := digest(line) == digest("npx a"); got != same {
			t.Errorf("%s: same as npx a is %v", line, got)
		}
	}
}

func TestOnlyOneVersionIsExact(t *testing.T) {
	for want, lines := range map[bool]string{
		true:  "npx a@1.2.3; npx a@1.2.3-next.x; uvx a==1.2; uvx a@1.0rc1",
		false: "npx a; npx a@latest; npx a@1.2; npx a@1.2.x; npx a@^1.2.3; uvx a>=1; uvx a==1.*; uvx a@latest",
	} {
		for line := range strings.SplitSeq(lines, ";") {
			if l, _ := scan.ParseLauncherCommand(new(parse(line))); l.Package.IsExact() != want {
				t.Errorf("%s: exact is %v", line, !want)
			}
		}
	}
}
