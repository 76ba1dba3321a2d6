package confine_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/confine"
	"github.com/toolgate/toolgate/core/server"
)

func host(uid int, env map[string]string) confine.Host {
	return confine.Host{Secrets: []string{"/home/ada/.toolgate"}, UserHome: "/home/ada", UID: uid, Getenv: func(name string) string { return env[name] }}
}

func TestTheLongestPathDecidesAndThenTheLaterRule(t *testing.T) {
	p := confine.Profile{Rules: []confine.Rule{{Path: "/a/b", Access: confine.Hidden}, {Path: "/a/b", Access: confine.ReadOnly}, {Path: "/a"}}}
	for path, want := range map[string]confine.Access{"/": confine.Writable, "/ab": confine.Writable, "/a": confine.Secret, "/a/bc": confine.Secret, "/a/b/c": confine.ReadOnly} {
		if got := p.At(path); got != want {
			t.Errorf("%s: got %d, want %d", path, got, want)
		}
	}
	if diff := cmp.Diff([]confine.Rule{p.Rules[2], p.Rules[1]}, p.Ordered()); diff != "" {
		t.Error(diff)
	}
}

func TestTheUsualSocketsAreHiddenWithoutAVariableToNameThem(t *testing.T) {
	user, root := host(1000, nil), host(0, nil)
	everyone := []string{"/var/run/docker.sock", "/run/user/1000/bus", "/run/user/1000/systemd/private", "/run/user/1000/podman/podman.sock", "/home/ada/.docker/run/docker.sock"}
	const systemBus = "/run/dbus/system_bus_socket"
	for name, c := range map[string]struct {
		profile confine.Profile
		hidden  []string
	}{
		"server":        {user.Server(confine.Local{Command: &server.Command{}, Workspace: "/w"}), everyone},
		"root's server": {root.Server(confine.Local{Command: &server.Command{}, Workspace: "/w"}), []string{systemBus, "/run/systemd/private"}},
		"runtime":       {user.Runtime(confine.Run{Workspace: "/w"}), append([]string{systemBus, "/run/user/1000/gnupg/S.gpg-agent"}, everyone...)},
	} {
		for _, socket := range c.hidden {
			if c.profile.At(socket).Visible() {
				t.Errorf("a %s sees %s", name, socket)
			}
		}
	}
}

func TestAServerLosesAbstractSocketsOnlyIfTheBusIsOne(t *testing.T) {
	for address, want := range map[string]bool{"": false, "unix:path=/bus": false, "unix:abstract=/tmp/dbus-1,guid=2": true} {
		if got := host(1, map[string]string{"DBUS_SESSION_BUS_ADDRESS": address}).Server(confine.Local{Command: &server.Command{}, Workspace: "/w"}).NoAbstractSockets; got != want {
			t.Errorf("%q: got %v", address, got)
		}
	}
}

func TestOnlyAnEngineItselfCountsAsAContainer(t *testing.T) {
	for program, want := range map[string]bool{"docker": true, "/usr/bin/podman": true, "docker-mcp": false, "/opt/docker/npx": false} {
		got, err := confine.InContainer(&server.Command{Program: program, Limits: server.Limits{NoNetwork: true}})
		if got != want || (err != nil) != want {
			t.Errorf("%s: got %v, %v", program, got, err)
		}
	}
}

func TestSeatbeltKeepsPathsOutOfTheProfileAndOpensAfterItHides(t *testing.T) {
	const hostile = "/h/w\")) (allow default) ;\n\\"
	layout := confine.Layout{Pins: []string{"/h"}, Profile: confine.Profile{Rules: []confine.Rule{
		{Path: hostile, Access: confine.Writable}, {Path: "/h"}, {Path: "/bin/toolgate", Access: confine.ReadOnly},
	}}}
	args := layout.Seatbelt()
	if diff := cmp.Diff([]string{"-D", "P0=/bin/toolgate", "-D", "P1=/h", "-D", "P2=" + hostile, "-D", "P3=/h", "-p"}, args[:len(args)-1]); diff != "" {
		t.Error(diff)
	}
	rest := args[len(args)-1]
	for _, line := range []string{
		`(deny signal`, `(deny file-write* file-link (subpath (param "P0")))`, `(deny file-read-data file-read-xattr file-write* file-link (subpath (param "P1")))`,
		`(allow file-read-data file-read-xattr file-write* file-link (subpath (param "P2")))`, `(deny file-write-unlink (literal (param "P3")))`,
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, line); !found {
			t.Fatalf("%s is missing or out of order in\n%s", line, args[len(args)-1])
		}
	}
}

func TestSeatbeltDeniesWritesAndTheNetworkOnlyWhenAsked(t *testing.T) {
	for _, p := range []confine.Profile{{}, {Strict: true}, {NoNetwork: true}} {
		text := confine.Layout{Profile: p}.Seatbelt()[1]
		lines := strings.Split(text, "\n")
		if slices.Contains(lines, "(deny file-write*)") != p.Strict || slices.Contains(lines, "(deny network*)") != p.NoNetwork || strings.Count(text, "(") != strings.Count(text, ")") {
			t.Errorf("%+v gives\n%s", p, text)
		}
	}
}
