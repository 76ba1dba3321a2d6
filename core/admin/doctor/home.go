package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/config"
)

func (c *checker) missing(path string) bool {
	_, err := c.Disk.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (c *checker) programExists(program string) bool {
	return c.FindProgram(&server.Command{Program: program}) == nil
}

// home reports whether there is a home to look into.
func (c *checker) home() bool {
	t, another := c.about("home"), advise("name another home").Set("home", "")
	switch state, err := c.Disk.Stat(c.Paths.Home); {
	case errors.Is(err, fs.ErrNotExist):
		t.suggest(problem.New(problem.NotFound, "%s does not exist yet", c.Paths.Home), problem.Do("make it by setting up your clients", problem.SetUpClient, ""), advise("add or connect a server"), another)
	case err != nil:
		t.fail(err, advise("run Toolgate as the home's owner"), another)
	case !state.Mode.IsDir():
		t.fail(problem.New(problem.Conflict, "%s is not a folder", c.Paths.Home), advise("move it away"), another)
	default:
		t.ok(c.Paths.Home)
		return true
	}
	return false
}

// disk reports a home in which nothing can be recorded.
func (c *checker) disk() {
	if err := c.Writable(); err != nil {
		c.about("disk").fail(problem.New(problem.Unavailable, "calls and changes are refused, since nothing can be recorded: %w", err),
			advise("make room on the disk"), advise("make the store and the audit log writable for Toolgate's user"))
	}
}

func (c *checker) readConfig() (settings config.Config, ok bool) {
	settings, err := c.Config()
	if err != nil {
		c.about("config").fail(problem.New(problem.Invalid, "%w", err), advise("correct config.toml, without which no other command runs"), advise("move it away to use the defaults"))
	}
	return settings, err == nil
}

func (c *checker) config() {
	t := c.about("config")
	settings, ok := c.readConfig()
	switch {
	case !ok:
		return
	case c.missing(c.Paths.Config):
		t.ok("there is no config.toml, so the defaults hold")
	default:
		t.ok("config.toml is valid")
	}
	c.configHoldsURL = !settings.Store.URL.IsZero()
	if file := settings.Network.CAFile; file != "" && c.missing(file) {
		t.fail(problem.New(problem.NotFound, "the CA file %s is missing", file), advise("put it back"), advise("change ca_file under [network]"))
	}
	if words := settings.Approvals.NotifyCommand; len(words) > 0 && !c.programExists(words[0]) {
		t.fail(problem.New(problem.NotFound, "the program of notify_command under [approvals] was not found"),
			advise("install it"), problem.Do("give its full path in config.toml, restart the gateway and send a test notice", problem.TestNotices, ""))
	}
	host, _, _ := net.SplitHostPort(settings.Gateway.Listen)
	switch proxied := strings.HasPrefix(settings.Gateway.PublicURL, "https:"); {
	case !proxied && !address.IsLoopback(host):
		t.suggest(problem.New(problem.Invalid, "the gateway listens beyond loopback without https, so passwords travel in the clear"),
			advise("put it behind a proxy with TLS, and set public_url under [gateway]"))
	case proxied && len(settings.Gateway.TrustedProxies) == 0:
		t.suggest(problem.New(problem.Invalid, "all visitors share the proxy's address, so anybody's wrong passwords can lock a user out"),
			advise("list the proxy in trusted_proxies under [gateway]"))
	}
}

// launchers only informs. A missing launcher that a server needs is reported as that server's fault.
func (c *checker) launchers() {
	var states []string
	for _, launcher := range []string{"npx", "uvx", "docker"} {
		if c.programExists(launcher) {
			states = append(states, launcher+" is on PATH")
		} else {
			states = append(states, launcher+" is not on PATH")
		}
	}
	c.about("launchers").ok(strings.Join(states, ", "))
}

func (c *checker) isolation() {
	t := c.about("isolation")
	switch weaker := c.checkIsolation(); {
	case c.noSandbox != nil:
		t.suggest(fmt.Errorf("a local server starts only unconfined, since %w", c.noSandbox),
			advise("on Linux, allow unprivileged user namespaces"), advise("run local servers in containers"))
	case weaker != nil:
		t.suggest(fmt.Errorf("local servers are confined by Landlock alone, so %s", c.LandlockLimits), advise("for the full sandbox, correct this: %v", weaker))
	default:
		t.ok("local servers are isolated")
	}
}

// checkIsolation sets noSandbox, and returns why there is only Landlock.
func (c *checker) checkIsolation() (weaker error) {
	weaker, c.noSandbox = c.Isolation()
	c.isolationKnown = true
	return weaker
}
