package doctor

import (
	"context"
	"errors"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

// serverState reports a server that takes no calls until somebody connects or mends it.
func (c *checker) serverState(record server.Record) {
	t, owner := c.about("server").of(record.ID), record.OwnerID()
	reconnect := problem.Do("connect it", problem.ConnectServer, owner.Agent, owner.Name)
	switch {
	case record.Status == server.Disabled:
		t.ok("disabled" + sharedFrom(record))
	case c.unused[record.ID]:
	case record.Status == server.Local:
		c.localState(record)
	case record.Status == server.Connected:
		if grant := record.Remote.OAuth.Grant; grant != nil && grant.Outage.Failures > 0 {
			t.warn(problem.New(problem.Unavailable, "its sign-in cannot be renewed, so calls fail once that expires: %w",
				problem.FromText(grant.Outage.Cause, grant.Outage.Remedies)), advise("wait for the next call to try again"), reconnect)
		} else if failure := c.failures[record.ID]; failure != nil && failure.Code == problem.SignInNeeded {
			t.fail(failure.Problem())
		} else if failure != nil { // The outage may have ended without a call to show it.
			t.warn(failure.Problem())
		}
	case record.Remote == nil:
		t.warn(problem.New(problem.SignInNeeded, "it is disconnected"), addAgain(record))
	case record.Status == server.NeedsSignIn:
		if renew := record.RenewCredentials(); renew.Action != reconnect.Action {
			reconnect = renew
		}
		t.fail(problem.New(problem.SignInNeeded, "%s needs a new sign-in", record.Remote.Host()), reconnect)
	default:
		t.warn(problem.New(problem.SignInNeeded, "it is disconnected from %s", record.Remote.Host()), reconnect)
	}
}

func addAgain(record server.Record) problem.Remedy {
	return problem.Do("add it again", problem.AddServer, record.OwnerID().Agent, record.Name)
}

func sharedFrom(record server.Record) string {
	if record.OwnerID() == record.ID {
		return ""
	}
	return " (shared from " + record.OwnerID().Agent + ")"
}

func (c *checker) remoteSetup(record server.Record) {
	t := c.about("server").of(record.ID)
	if record.Status == server.Connected && c.failures[record.ID] == nil {
		t.ok("connected to " + record.Remote.Host() + sharedFrom(record))
	}
	u, err := url.Parse(record.Remote.URL.Reveal())
	if err != nil || !strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/sse") {
		return
	}
	newURL := "URL"
	if strings.Trim(u.Path, "/") == "sse" && u.RawQuery == "" { // A longer path or a query may hold a key.
		newURL = address.Origin(u) + "/mcp"
	}
	t.suggest(problem.New(problem.Invalid, "its address ends in /sse, which providers are retiring"),
		problem.Do("try its address with /mcp in place of /sse", problem.ConnectServer, record.OwnerID().Agent, record.Name, newURL))
}

func (c *checker) localState(record server.Record) {
	t := c.about("server").of(record.ID)
	inContainer, _ := sandbox.InContainer(record.Command)
	needsSandbox := !inContainer && !record.Command.Limits.Unconfined
	if needsSandbox && !c.isolationKnown {
		_ = c.checkIsolation() // A weaker sandbox stops nothing.
	}
	words := record.Command.Words()
	script := sandbox.ScriptIndex(words)
	switch err := c.FindProgram(record.Command); {
	case err != nil:
		t.fail(err, advise("put back what is missing"), addAgain(record))
	case script > 0 && !inContainer && filepath.IsAbs(words[script]) && len(record.Command.Live.In(words[script])) == 0 && c.missing(words[script]):
		t.fail(problem.New(problem.NotFound, "the file %s is missing, so the server cannot start", scan.Masked(record).Command[script]), advise("put it back"),
			problem.Do("give its new place", problem.ChangeServer, record.OwnerID().Agent, record.Name).Set("arg", strconv.Itoa(script)+"=FILE"))
	case needsSandbox && c.noSandbox != nil:
		t.fail(errors.New("it cannot start, since there is no sandbox"), advise("make isolation available"),
			widen("let it read all your files and Toolgate's keys", record, server.Limits{Unconfined: true}))
	case c.failures[record.ID] != nil:
		failure := *c.failures[record.ID] // Its last remedy is to try again, which is of use only after the others.
		failure.Remedies = slices.Insert(slices.Clone(failure.Remedies), max(0, len(failure.Remedies)-1), problem.Do("read its log", problem.ShowLog, record.Agent, record.Name))
		t.fail(failure.Problem())
	default:
		t.ok("local, started by " + record.Summary().Program + sharedFrom(record))
	}
}

// widen returns [sandbox.Widen]'s remedy with other advice.
func widen(advice string, record server.Record, more server.Limits) problem.Remedy {
	remedy := sandbox.Widen(record.OwnerID(), more)
	remedy.Advice = advice
	return remedy
}

// reach says what a local server is given, and what else it probably needs.
func (c *checker) reach(record server.Record) {
	t, reach := c.about("reach").of(record.ID), c.Reach(record)
	switch {
	case reach.Container:
		return
	case reach.Unconfined && c.noSandbox == nil:
		t.suggest(problem.New(problem.ReviewNeeded, "it is unconfined, so it can read and change all your files"),
			widen("if it does not need that, confine it", record, server.Limits{}))
	default:
		t.ok("files: " + reach.Files() + ". Network: " + reach.Network.String())
	}
	allow := func(more server.Limits) problem.Remedy {
		return widen("if it should have that, allow it", record, more)
	}
	for _, withheld := range reach.Withheld {
		if withheld.Reason != sandbox.Display {
			t.suggest(problem.New(problem.Denied, "it asks for %s", withheld), allow(withheld.Limits()))
		}
	}
	for _, path := range reach.Missing {
		t.suggest(problem.New(problem.NotFound, "it was given %s, which does not exist", path), advise("make it"),
			problem.Do("set the server's limits anew", problem.ConfineServer, record.OwnerID().Agent, record.Name))
	}
	for _, path := range reach.Likely {
		t.suggest(problem.New(problem.Denied, "it probably needs %s", path), allow(server.Limits{Folders: []string{path}}))
	}
	if folder := c.OldDataFolder(record); folder != "" {
		t.suggest(problem.New(problem.ReviewNeeded, "what it once wrote beside its code is in %s, where it does not look", folder),
			advise("point it there by its own settings"), advise("delete that folder"))
	}
}

// withdrawals reports the installed versions that the registry has deleted or
// deprecated.
func (c *checker) withdrawals(ctx context.Context) {
	records := c.records()
	if len(records) == 0 {
		return
	}
	found, err := c.Withdrawals(ctx, records)
	for _, w := range found {
		if w.Failure != nil {
			err = w.Failure
			continue
		}
		level := Warning
		if w.Reason == registry.Deleted {
			level = Fault
		}
		c.about("registry").of(w.ID).addProblem(level,
			problem.New(problem.ReviewNeeded, "%s %s is installed, and %s", w.Origin.Server, w.Origin.ServerVersion, w.Detail),
			[]problem.Remedy{
				problem.Do("remove it", problem.RemoveServer, w.Agent, w.Name),
				advise("move to another version. If it may be harmful, also replace the credentials that it was given"),
			})
	}
	if err != nil {
		c.about("registry").skip("it is not known whether an installed version has been deleted: " + problem.Message(err))
	}
}
