package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"

	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

func (e *exam) missing(path string) bool {
	_, err := e.Disk.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// home reports whether there is one to look into.
func (e *exam) home() bool {
	t := e.check("home")
	switch state, err := e.Disk.Stat(e.Paths.Home); {
	case errors.Is(err, fs.ErrNotExist):
		t.add(Warning, e.Paths.Home+" does not exist yet", "The first `toolgate add`, `connect` or `serve` makes it. If yours is elsewhere, name it with --home.")
	case err != nil:
		t.add(Fault, err.Error(), "Run Toolgate as the home's owner, or name another home with --home.")
	case !state.Mode.IsDir():
		t.add(Fault, e.Paths.Home+" is not a folder", "Move it away, or name another home with --home.")
	default:
		t.ok(e.Paths.Home)
		return true
	}
	return false
}

func (e *exam) config() {
	t := e.check("config")
	settings, err := e.Config()
	switch {
	case err != nil:
		t.add(Fault, err.Error(), "Correct config.toml, or move it away to use the defaults. No other command runs until then.")
		return
	case e.missing(e.Paths.Config):
		t.ok("there is no config.toml, so the defaults hold")
	default:
		t.ok("config.toml is valid")
	}
	if file := settings.Network.CAFile; file != "" && e.missing(file) {
		t.add(Fault, "the CA file "+file+" is missing", "Put it back, or change ca_file under [network].")
	}
	if words := settings.Approvals.NotifyCommand; len(words) > 0 && !e.found(words[0]) {
		t.add(Fault, "the program of notify_command was not found", "Install it, or give its full path under [approvals].")
	}
	e.configHoldsURL = !settings.Store.URL.IsZero()
	exposure(t, settings.Gateway)
}

func exposure(t topic, g config.Gateway) {
	host, _, _ := net.SplitHostPort(g.Listen)
	switch proxied := strings.HasPrefix(g.PublicURL, "https:"); {
	case !proxied && !address.IsLoopback(host):
		t.add(Warning, "the gateway listens beyond loopback without https, so passwords travel in the clear", "Put it behind a proxy with TLS, and set public_url under [gateway].")
	case proxied && len(g.TrustedProxies) == 0:
		t.add(Warning, "all visitors share the proxy's address, so anybody's wrong passwords can lock a user out", "List the proxy in trusted_proxies under [gateway].")
	}
}

// keyAndStore tells a fault of the one from a fault of the other, and reads the servers.
func (e *exam) keyAndStore(ctx context.Context, only string) {
	key, store := e.check("key"), e.check("store")
	storeErr := e.Store.View(ctx, func(tx ports.Tx) error {
		if e.vacant = e.missing(e.Paths.Store); e.Database != nil {
			e.vacant = len(tx.Tables()) == 0
		}
		return nil
	})
	_, keyErr := e.Keys.Load()
	unmade := errors.Is(keyErr, fs.ErrNotExist) && e.vacant
	if unmade {
		keyErr = nil
	}
	damaged := map[string]error{}
	if keyErr == nil && storeErr == nil {
		keyErr = vault.New(e.Store, e.Keys).View(ctx, func(tx vault.Tx) error {
			e.readServers(tx, damaged)
			return nil
		})
	}
	switch {
	case keyErr != nil:
		key.add(Fault, keyErr.Error(), "Restore "+e.Paths.Key+" from a backup, or set TOOLGATE_KEY_FILE. If the key is lost, move the home away and connect the servers again.")
	case unmade:
		key.ok("there is none yet; the first change makes it")
	default:
		key.ok(e.Paths.Key)
	}
	switch {
	case storeErr != nil && e.Database != nil:
		store.add(Fault, storeErr.Error(), "Every call is refused until the database can be used.")
	case storeErr != nil:
		store.add(Fault, storeErr.Error(), "Every call is refused until "+e.Paths.Store+" opens. If it is damaged, restore it from a backup.")
	case keyErr != nil:
		store.add(Skipped, "its servers cannot be read without the key", "")
	case e.Database != nil:
		store.ok("PostgreSQL answers, and holds " + count(len(e.stored), "server"))
	case !e.vacant:
		store.ok("it opens, and holds " + count(len(e.stored), "server"))
	case !e.missing(e.Paths.Audit):
		store.add(Warning, e.Paths.Store+" is gone, though the home has been used", "Restore it from a backup, or add the servers again.")
	default:
		store.ok("nothing is stored yet")
	}
	for _, id := range e.storedIDs() {
		if err := damaged[id.Key()]; err != nil && (only == "" || only == id.Agent) {
			e.about("store", id).add(Fault, err.Error(), "Run "+command("remove", id)+", and add it again.")
		}
	}
}

func (e *exam) readServers(tx vault.Tx, damaged map[string]error) {
	e.stored, e.paused = map[string]bool{}, vault.PausedAgents.Keys(tx, "")
	for _, key := range vault.Servers.Keys(tx, "") {
		record, _, err := vault.Servers.Get(tx, key)
		if e.stored[key], damaged[key] = true, err; err == nil {
			e.servers = append(e.servers, install.WithAuthor(tx, record))
		}
	}
}

func (e *exam) audit(ctx context.Context) {
	t := e.check("audit")
	report, err := e.Audit(ctx)
	switch {
	case err != nil && (e.stored == nil || e.vacant):
		t.add(Skipped, "its chain cannot be checked without the key and the store", "")
	case err != nil:
		t.add(Fault, err.Error(), "Calls are refused while the log cannot be used: make it a file that this user can read and write.")
	case report.Err() != nil && e.Database != nil:
		t.add(Fault, report.Err().Error(), "`toolgate audit verify` lists every place. Find out who can write to the database.")
	case report.Err() != nil:
		t.add(Fault, report.Err().Error(), "`toolgate audit verify` lists every place. Find out who can write to the home; to start a new chain, move "+e.Paths.Audit+" and the files named after it away.")
	default:
		t.ok("the chain of " + count(report.Records, "record") + " is intact")
	}
}

func (e *exam) found(program string) bool {
	return e.FindProgram(&server.Command{Program: program}) == nil
}

// launchers only informs: one that a server needs is that server's fault.
func (e *exam) launchers() {
	var states []string
	for _, launcher := range []string{"npx", "uvx", "docker"} {
		if e.found(launcher) {
			states = append(states, launcher+" is on PATH")
		} else {
			states = append(states, launcher+" is not on PATH")
		}
	}
	e.check("launchers").ok(strings.Join(states, ", "))
}

func (e *exam) isolation() {
	t := e.check("isolation")
	var weaker error
	switch weaker, e.unisolated = e.Isolation(); {
	case e.unisolated != nil:
		t.add(Warning, "a local server starts only unconfined, since "+e.unisolated.Error(), "On Linux, allow unprivileged user namespaces; elsewhere, run local servers in containers.")
	case weaker != nil:
		t.add(Warning, "local servers are confined by Landlock alone, so "+e.LandlockLimits, "For the full sandbox, mend this: "+weaker.Error()+".")
	default:
		t.ok("local servers are isolated")
	}
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// command needs no quoting, since the names of agents and servers are plain.
func command(verb string, id server.ID) string {
	return fmt.Sprintf("`toolgate %s %s --agent %s`", verb, id.Name, id.Agent)
}
