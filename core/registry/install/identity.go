package install

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/vault"
)

// identity is equal for two records that are the same server, however they are spelled.
type identity struct {
	// target is a digest of the command with its folder and variables, or of the address with its headers.
	target [sha256.Size]byte
	// account is a digest of a remote server's token, or of what a sign-in would ask for. It is zero if there is neither.
	account [sha256.Size]byte
	// filter stands for the rules that were made from the server's tool filter.
	filter string
}

// identityOf returns the identity of a record whose tools are limited by rules made from the filter.
func identityOf(record server.Record, filter policy.Filter) identity {
	var target []string
	id := identity{}.filtered(filter)
	if remote := record.Remote; remote != nil {
		for _, header := range remote.Headers {
			target = append(target, strings.ToLower(header.Name)+":"+header.Value.Reveal())
		}
		slices.Sort(target)
		target, id.account = append(target, plainURL(remote.URL.Reveal())), accountOf(remote)
	} else {
		for _, variable := range record.Command.Env {
			target = append(target, variable.Name+"="+record.Command.Getenv(variable.Name))
		}
		slices.Sort(target)
		target = append(slices.Compact(target), record.Command.Dir, fmt.Sprintf("%q", plainWords(record.Command)))
	}
	for _, v := range record.LiveVariables() { // Whatever a client's syntax, the record refers to them in one way.
		target = append(target, fmt.Sprintf("live %q %q %t", v.Name, v.Default.Reveal(), v.ClientOnly))
	}
	id.target = digestOf(target)
	return id
}

// IsSameServer reports whether an entry, as it is written, starts or contacts what a stored server does.
// Unlike an import it resolves no paths, so it may miss a match.
func IsSameServer(entry manifest.Server, stored server.Record) bool {
	record, err := entry.Resolve(entry.Values)
	return err == nil && (stored.Remote != nil || stored.Command != nil) && identityOf(record, policy.Filter{}).target == identityOf(stored, policy.Filter{}).target
}

func digestOf(texts []string) [sha256.Size]byte { return sha256.Sum256(fmt.Appendf(nil, "%q", texts)) }

func (id identity) filtered(filter policy.Filter) identity {
	if id.filter = ""; filter.Limited || len(filter.Blocked) > 0 {
		id.filter = fmt.Sprintf("%t %q %q", filter.Limited, slices.Sorted(slices.Values(filter.Only)), slices.Sorted(slices.Values(filter.Blocked)))
	}
	return id
}

// accountOf leaves out the OAuth client of a person's sign-in, since each MCP client may have its own.
func accountOf(remote *server.Remote) (account [sha256.Size]byte) {
	settings := remote.OAuth.Settings
	texts := []string{remote.Token.Reveal(), remote.HeaderCommand.Line.Reveal(), settings.Resource.Reveal(), settings.Audience.Reveal()}
	texts = append(texts, slices.Sorted(slices.Values(settings.Scopes))...)
	if len(settings.Params) > 0 {
		texts = append(texts, fmt.Sprint(settings.Params))
	}
	if remote.Auth == server.AuthClientCredentials {
		texts = append(texts, settings.Client.ID, settings.Client.Secret.Reveal())
	}
	if cmp.Or(texts...) == "" {
		return account
	}
	return digestOf(texts)
}

// plainURL leaves out a default port and a trailing slash, and has the host in lower case.
func plainURL(address string) string {
	u, err := url.Parse(address)
	if err != nil || oauth.Origin(address) == "" {
		return address
	}
	return oauth.Origin(address) + strings.TrimRight(u.EscapedPath(), "/") + "?" + u.RawQuery
}

// plainWords returns a command's words without what makes no difference to which server runs: where
// its launcher lies, whether that may download unasked, and the version "latest".
func plainWords(command *server.Command) []string {
	if l, ok := scan.ParseLauncherCommand(command); ok {
		return append([]string{fmt.Sprintf("%s %q %q %q %q %t", l.Package.Kind, plainSpec(l.Package), l.With, l.Program, l.Options, l.No)}, l.Args...)
	}
	words := command.Words()
	if name := manifest.ProgramName(words[0]); slices.Contains(strings.Fields("bunx pnpx pnpm yarn uv pipx node docker podman"), name) {
		words[0] = name
		run := scan.Command(*command, scan.ProtectedFolders{}).Package
		if at := slices.Index(words, run.Spec); at > 0 && run.Spec != "" {
			words[at] = plainSpec(run)
		}
	}
	return words
}

func plainSpec(run scan.Package) string {
	if run.Version == "latest" {
		return run.Spec[:max(0, len(run.Spec)-len("@latest"))]
	}
	return run.Spec
}

// familyOf names the host, the package or the program, which servers share whose tools are likely the same.
func familyOf(record server.Record) string {
	if record.Remote != nil {
		return "host " + strings.ToLower(record.Remote.Host())
	}
	report := scan.Command(*record.Command, scan.ProtectedFolders{})
	switch runs := cmp.Or(report.Runs, record.Command.Program); {
	case report.Package.Name != "":
		return "package " + strings.ToLower(report.Package.Name)
	case runs == record.Command.Program:
		return "program " + manifest.ProgramName(runs)
	case filepath.IsAbs(runs):
		return "program " + runs
	default: // Many scripts are called index.js.
		return "program " + record.Command.Dir + " " + runs
	}
}

// inventory holds an agent's stored servers, so that each new one is compared with them in constant time.
type inventory struct {
	servers []storedServer
	// restricted has, for each family, the servers that ask or block rules name.
	restricted map[string][]storedServer
	// orphans are the selectors of the ask and block rules that select no stored server.
	orphans []policy.Selector
}

type storedServer struct {
	*server.Record
	identity identity
	// source is zero for a server that was added or connected by hand.
	source source
	// selectors are those of the ask and block rules that select it, apart from the rules of its filter.
	selectors []policy.Selector
}

func (pl *Planner) inventory(ctx context.Context, agentName string) (all inventory, err error) {
	var rules []policy.Rule
	if owner, err := pl.agents.Get(agentName); err == nil {
		rules = owner.Policy.Rules
	} else if !errors.Is(err, agent.ErrUnknown) {
		return all, err
	}
	err = pl.vault.View(ctx, func(tx vault.Tx) error {
		records, err := vault.Servers.List(tx, server.ID{Agent: agentName}.Key())
		all = inventory{restricted: map[string][]storedServer{}}
		for i, record := range records {
			if record.Remote == nil && record.Command == nil {
				continue
			}
			stored := storedServer{Record: &records[i]}
			stored.source, _, _ = sources.Get(tx, record.Key()) // A damaged source counts as none.
			stored.read(rules)
			if all.servers = append(all.servers, stored); stored.selectors != nil {
				family := familyOf(record)
				all.restricted[family] = append(all.restricted[family], stored)
			}
		}
		return err
	})
	for _, rule := range rules {
		for _, selector := range restricting(rule) {
			if !slices.ContainsFunc(all.servers, func(s storedServer) bool { return selector.MayMatchServer(s.Name) }) {
				all.orphans = append(all.orphans, selector)
			}
		}
	}
	return all, err
}

// restricting returns the selectors by which a rule asks or blocks.
func restricting(rule policy.Rule) []policy.Selector {
	return slices.DeleteFunc(append([]policy.Selector{rule.Tool}, rule.After...), func(selector policy.Selector) bool {
		return rule.Verdict == policy.Allow || selector.Server == ""
	})
}

// read works out what the agent's rules mean for the server. Its filter counts only while all its rules are there.
func (s *storedServer) read(rules []policy.Rule) {
	filter := s.source.Spec.Candidate.Tools
	missing := filter.Rules(s.Name)
	for _, rule := range rules {
		if at := slices.IndexFunc(missing, func(r policy.Rule) bool { return slices.Equal(r.Encode(), rule.Encode()) }); at >= 0 {
			missing = slices.Delete(missing, at, at+1)
			continue
		}
		for _, selector := range restricting(rule) {
			if selector.MayMatchServer(s.Name) {
				s.selectors = append(s.selectors, selector)
			}
		}
	}
	if len(missing) > 0 {
		filter = policy.Filter{}
	}
	s.identity = identityOf(*s.Record, filter)
}

// escapes returns a sentence for each stored server of the record's family whose ask or block rules do not
// cover the record, and one for the rules that were written for its entry's name.
func (all inventory) escapes(record server.Record, entryName string) (notes []string) {
	note := func(why string, selectors []policy.Selector, meant string) {
		var escaped []string
		for _, selector := range selectors {
			if selector.MayMatchServer(meant) && !selector.MayMatchServer(record.Name) {
				escaped = append(escaped, selector.String())
			}
		}
		if slices.Sort(escaped); escaped != nil {
			notes = append(notes, fmt.Sprintf("%s %s, but the rules that ask about or block %s do not apply to it.", record.Name, why, strings.Join(slices.Compact(escaped), ", ")))
		}
	}
	if note("is called "+entryName+" in its entry", all.orphans, entryName); len(all.restricted) == 0 {
		return notes
	}
	family := familyOf(record)
	kind, _, _ := strings.Cut(family, " ")
	for _, stored := range all.restricted[family] {
		note("has the same "+kind+" as "+stored.Name, stored.selectors, stored.Name)
	}
	return notes
}

// restrictedLike returns the stored servers that ask or block rules name, and that run a local server's package or script.
// A program without either may be one that runs anything, such as a shell, so it counts only with the same arguments.
func (all inventory) restrictedLike(record server.Record) []storedServer {
	if record.Command == nil || len(all.restricted) == 0 {
		return nil
	}
	family := familyOf(record)
	return slices.DeleteFunc(slices.Clone(all.restricted[family]), func(stored storedServer) bool {
		return family == "program "+manifest.ProgramName(record.Command.Program) && !slices.Equal(stored.Command.Words()[1:], record.Command.Words()[1:])
	})
}

// Overlaps returns a sentence for each of the agent's other servers that a record repeats, or whose rules it
// escapes. Its answer can confirm a guess at a secret, and is empty if the servers cannot be read.
func (pl *Planner) Overlaps(ctx context.Context, record server.Record) (notes []string) {
	all, err := pl.inventory(ctx, record.Agent)
	if err != nil {
		return nil
	}
	own := identityOf(record, policy.Filter{})
	for _, stored := range all.servers {
		var how string
		switch {
		case stored.Name == record.Name:
			continue
		case stored.identity.filtered(policy.Filter{}) == own:
			how = "is the same server as"
		case sameApartFromVersion(*stored.Record, record):
			how = "runs the same package with the same arguments as"
		default:
			continue
		}
		notes = append(notes, fmt.Sprintf("%s %s %s, which is stored already. Each has its own rules, sign-in and data.", record.Name, how, stored.Name))
	}
	return append(notes, all.escapes(record, record.Name)...)
}

// OverlapsOf is [Planner.Overlaps] for a spec. It is empty while values are missing.
func (pl *Planner) OverlapsOf(ctx context.Context, spec Spec) []string {
	record, err := spec.resolve()
	if err != nil {
		return nil
	}
	return pl.Overlaps(ctx, record)
}

// sameApartFromVersion recognises a package that the catalogue pins, and that an entry names without a version.
func sameApartFromVersion(a, b server.Record) bool {
	if a.Command == nil || b.Command == nil {
		return false
	}
	first, isLaunch := scan.ParseLauncherCommand(a.Command)
	second, _ := scan.ParseLauncherCommand(b.Command)
	return isLaunch && first.Package.Name != "" && first.Package.Kind == second.Package.Kind && first.Package.Name == second.Package.Name &&
		first.Package.Version != second.Package.Version && slices.Equal(first.Args, second.Args)
}
