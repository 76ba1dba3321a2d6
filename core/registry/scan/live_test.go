package scan_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
)

func withLiveX(line string) server.Record {
	command := server.NewCommand(strings.Fields(line))
	command.Live.Variables = []server.LiveVariable{{Name: "X"}}
	return server.Record{Command: &command}
}

func TestAVariableThatChoosesThePackageIsRecognised(t *testing.T) {
	for line, want := range map[string]bool{
		"npx -y ${X}": true, "npx -y pkg@${X}": true, "uvx --from ${X} tool": true, "uvx --with ${X} tool": true, "docker run -i img:${X}": true,
		"npx -y pkg ${X}": false, "docker run -i -e A=${X} img": false, "node ${X}/index.js": false,
	} {
		if got := scan.ChoosesPackage(withLiveX(line), "X"); got != want {
			t.Errorf("%s: got %t", line, got)
		}
	}
}

func TestALiveValueIsScannedInItsCommand(t *testing.T) {
	for _, c := range []struct {
		line, value string
		refused     bool
	}{
		{"node ${X} main.js", "--no-warnings", false},
		{"node ${X} main.js", "-e", true},
		{"docker run -i -v ${X}:/data img", "/home/ada/shop", false},
		{"docker run -i -v ${X}:/data img", "/", true},
		{"npx -y pkg ${X}", "--package=other", false},
		{"npx -y pkg@${X}", "2.0.0", true},
	} {
		stored := withLiveX(c.line)
		filled := stored.Fill(func(server.LiveVariable) (string, bool) { return c.value, true })
		if err := scan.CheckFilled(stored, filled.Command, scan.ProtectedFolders{UserHome: "/home/ada"}); (err != nil) != c.refused {
			t.Errorf("%s with %s: got %v", c.line, c.value, err)
		}
	}
}
