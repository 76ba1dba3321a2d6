package stdio

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestWindowsFindsAProgramByPATHEXT(t *testing.T) {
	for _, c := range []struct {
		program, pathext string
		want             []string
	}{
		{"npx", "", []string{"npx.com", "npx.exe", "npx.bat", "npx.cmd"}},
		{"npx", ".CMD; .EXE;.JS;", []string{"npx.cmd", "npx.exe"}},
		{"NPX.Cmd", ".EXE;.CMD", []string{"NPX.Cmd"}},
		{"python3.12", ".EXE", []string{"python3.12.exe"}},
	} {
		if diff := cmp.Diff(c.want, withExtensions(c.program, c.pathext)); diff != "" {
			t.Error(diff)
		}
	}
	env := inherit([]string{"Path=theirs"}, true)
	if own := env.addOwn(command("", nil, variable("PATH", "own")).Env); !own || !cmp.Equal(env.entries, []string{"PATH=own"}) {
		t.Errorf("Path and PATH came to %v", env.entries)
	}
}

func TestBatchArgumentsStayText(t *testing.T) {
	for name, want := range map[string]bool{`C:\n\npx.cmd`: true, `a.BAT .`: true, `C:\a.cmd\node.exe`: false} {
		if isBatchFile(name) != want {
			t.Errorf("%q: want %v", name, want)
		}
	}
	for arg, want := range map[string]string{
		`@scope/pkg@1.2`: `@scope/pkg@1.2`,
		``:               `""`,
		`a&b|c^(d)<e>!`:  `"a&b|c^(d)<e>!"`,
		`k=v,w;x`:        `"k=v,w;x"`,
		`"&calc&"`:       `"""&calc&"""`,
		`a\"b`:           `"a\\""b"`,
		`C:\my dir\`:     `"C:\my dir\\"`,
		`%KEY%`:          `"%%cd:~,%KEY%%cd:~,%"`,
	} {
		got, err := batchCommandLine(`C:\Program Files\npx.cmd`, []string{arg})
		if want = `cmd.exe /d /e:on /v:off /s /c ""C:\Program Files\npx.cmd" ` + want + `"`; err != nil || got != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
	if _, err := batchCommandLine("npx.cmd", []string{"hunter2\ncalc"}); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a line break gave %v", err)
	}
}
