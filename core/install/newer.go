package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/catalogue"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/vault"
	"github.com/toolgate/toolgate/core/vet"
	"github.com/toolgate/toolgate/ports"
)

// ErrCurrent means that a server has nothing to move to.
var ErrCurrent = errors.New("it is up to date")

var errNoFeed = errors.New("it came from neither the registry nor the catalogue, so name the version, as in SERVER@1.2.3")

// Outdated is a server whose pin could move, or for which that could not be found out.
type Outdated struct {
	server.ID
	Package string `json:"package"`
	Current string `json:"current"`
	Latest  string `json:"latest"`
	Problem string `json:"problem,omitzero"`
}

// Outdated checks the local servers from the registry and the catalogue, of one
// agent or, if the name is empty, of all. It starts none of them.
func (in *Installer) Outdated(ctx context.Context, feed ports.Registry, agentName string) (rows []Outdated, err error) {
	records, err := in.Servers(ctx, agentName)
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		from, found, err := in.source(ctx, record.ID)
		if err != nil {
			return nil, err
		}
		if !found || record.Command == nil || record.Owner != "" {
			continue
		}
		row := Outdated{ID: record.ID, Package: from.Plan.Scan.Package.Name, Current: versionOf(from.Plan.Candidate, from.Plan.Scan.Package.Version)}
		switch next, err := successor(ctx, feed, from.Plan, ""); {
		case errors.Is(err, ErrCurrent), errors.Is(err, errNoFeed):
			continue
		case err != nil:
			row.Problem = err.Error()
		default:
			row.Latest = versionOf(next, next.Origin.Version)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// versionOf prefers the version that a person would name.
func versionOf(c registry.Candidate, packageVersion string) string {
	return cmp.Or(c.Origin.ServerVersion, packageVersion, "unpinned")
}

func (ro *Roster) source(ctx context.Context, id server.ID) (from source, found bool, err error) {
	err = ro.Vault.View(ctx, func(tx vault.Tx) (err error) {
		from, found, err = sources.Get(tx, id.Key())
		return err
	})
	return from, found, err
}

// successor returns the candidate of a version or, without one, of the latest.
// It is always of the same package, since it will get the user's secrets.
func successor(ctx context.Context, feed ports.Registry, old Plan, version string) (registry.Candidate, error) {
	origin, run := old.Candidate.Origin, old.Scan.Package
	if origin.Server == "" {
		entry, known := catalogue.ForPackage(run)
		switch {
		case version == "" && !known:
			return registry.Candidate{}, errNoFeed
		case version == "" && isOlder(entry.Origin.Version, run.Version), cmp.Or(version, entry.Origin.Version) == run.Version:
			return registry.Candidate{}, ErrCurrent
		}
		return repin(old.Candidate, cmp.Or(version, entry.Origin.Version))
	}
	entry, err := feed.Get(ctx, origin.Server, version)
	if err != nil {
		return registry.Candidate{}, err
	}
	at := slices.IndexFunc(entry.Candidates, func(c registry.Candidate) bool { return c.Command != nil && samePackage(c.Origin, run) })
	switch {
	case entry.Obstacle().Reason != "":
		return registry.Candidate{}, fmt.Errorf("version %s cannot be installed: %s", entry.Version, entry.Obstacle().Detail)
	case entry.Version == origin.ServerVersion, version == "" && isOlder(entry.Version, origin.ServerVersion):
		return registry.Candidate{}, ErrCurrent
	case at < 0 || !entry.Candidates[at].Installable():
		return registry.Candidate{}, fmt.Errorf("version %s no longer runs the package %s: install it as a new server", entry.Version, run.Name)
	}
	return entry.Candidates[at], nil
}

// isOlder compares the numbers that versions start with. It is false if either has none.
func isOlder(version, than string) bool {
	numbers := func(text string) (all []int) {
		release, _, _ := strings.Cut(strings.TrimPrefix(text, "v"), "-")
		for part := range strings.SplitSeq(release, ".") {
			n, err := strconv.Atoi(part)
			if err != nil {
				break
			}
			all = append(all, n)
		}
		return all
	}
	a, b := numbers(version), numbers(than)
	return a != nil && slices.Compare(a, b) < 0
}

// repin returns a candidate that differs only in the version of its package.
func repin(c registry.Candidate, version string) (registry.Candidate, error) {
	report, err := Scan(c, nil, vet.Machine{})
	run := report.Package
	if err != nil || run.Name == "" {
		return c, cmp.Or(err, fmt.Errorf("%s runs no package that has versions", c.Name))
	}
	spec := run.Name + "@" + version
	switch {
	case run.Kind == registry.PyPI:
		extras, _, _ := strings.Cut(strings.TrimPrefix(run.Spec, run.Name), "]")
		if spec = run.Name + "==" + version; strings.HasPrefix(extras, "[") {
			spec = run.Name + extras + "]==" + version
		}
	case run.Kind == registry.OCI && !strings.Contains(version, ":"):
		spec = run.Name + ":" + version
	}
	if !strings.ContainsAny(version, "0123456789") || strings.ContainsAny(version, "^~<>=*") {
		return c, errors.New("name an exact version, such as 1.2.3")
	}
	// The same text may also stand elsewhere, so the scan says which one is the package.
	for i, argument := range c.Command.Args {
		for j, word := range argument.Words {
			if len(word) != 1 || !strings.HasSuffix(word[0].Text.Reveal(), run.Spec) {
				continue
			}
			next, command := c, *c.Command
			command.Args = slices.Clone(command.Args)
			command.Args[i].Words = slices.Clone(argument.Words)
			command.Args[i].Words[j] = registry.Template{{Text: secret.New(strings.TrimSuffix(word[0].Text.Reveal(), run.Spec) + spec)}}
			next.Command, next.Origin.Version, next.Origin.Unpinned = &command, version, ""
			if after, err := Scan(next, nil, vet.Machine{}); err == nil && after.Package.Spec == spec && after.Package.Name == run.Name {
				return next, nil
			}
		}
	}
	return c, fmt.Errorf("that version cannot be put into the command of %s", c.Name)
}
