package install

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// Copies are the files outside Toolgate's store that still hold a secret of the same servers, for the same reason.
type Copies struct {
	Servers []string `json:"servers"`
	// Of is the config that the files are copies of. InUse is set if the one file is that config itself.
	Of    ports.ClientPlace `json:"of"`
	InUse bool              `json:"in_use,omitzero"`
	// OfValues is set, with InUse, if the one file is that from which the client takes the values of variables.
	OfValues bool     `json:"of_values,omitzero"`
	Paths    []string `json:"paths"`
}

// FindCopies returns the files in which the user's clients and editors keep a secret of these servers.
func FindCopies(ctx context.Context, clients ports.Clients, records []server.Record) (all []Copies) {
	var secrets []secret.Text
	var owners []string
	for _, record := range records {
		for _, s := range record.Searchable() {
			if !server.IsReference(s.Reveal()) {
				secrets, owners = append(secrets, s), append(owners, record.Name)
			}
		}
	}
	if secrets == nil {
		return nil
	}
	found, _ := clients.Files("")      // Only a client's name can be wrong.
	written, _ := clients.Written(ctx) // A store that cannot be read is reported elsewhere.
	var configs []ports.ClientPlace
	for _, file := range slices.Concat(found, written) {
		configs = append(configs, file.Place())
	}
	for _, file := range clients.Copies(ctx, configs, secrets) {
		var names []string
		for _, i := range file.Secrets {
			names = append(names, owners[i])
		}
		slices.Sort(names)
		if last := len(all) - 1; last >= 0 && !file.InUse && !all[last].InUse && all[last].Of == file.Of {
			names = slices.Sorted(slices.Values(append(names, all[last].Servers...)))
			all[last].Servers, all[last].Paths = slices.Compact(names), append(all[last].Paths, file.Path)
		} else {
			all = append(all, Copies{slices.Compact(names), file.Of, file.InUse, file.OfValues, []string{file.Path}})
		}
	}
	return all
}

// findCopies notes in an applied plan where the secrets that it has moved still are.
func (s *Setup) findCopies(ctx context.Context, p *SetupPlan) {
	var records []server.Record
	for _, planned := range p.Servers {
		if planned.Failure == nil {
			records = append(records, s.Importer.Servers.Records.recordOrID(ctx, planned.Spec.ID))
		}
	}
	p.Copies = slices.DeleteFunc(FindCopies(ctx, s.Clients, records), func(c Copies) bool {
		return c.InUse && !c.OfValues && slices.ContainsFunc(p.Files, func(f *SetupFile) bool { return f.Path == c.Of.Path && f.Exposed != nil })
	})
}

// Err names the files, and never a value, and says what to do.
func (c Copies) Err() error {
	servers, rotate := strings.Join(c.Servers, ", "), problem.Advise("replace the key where it was issued")
	if c.OfValues {
		return problem.New(problem.Conflict, "a secret of %s is still in %s's %s", servers, c.Of.Title, c.Paths[0]).With(
			problem.Advise("take it out, unless something else needs it there"), rotate)
	}
	if c.InUse {
		return problem.New(problem.Conflict, "a secret of %s is still in %s's config, %s", servers, c.Of.Title, c.Paths[0]).With(
			problem.Advise("gate its entry there, or take it out"), rotate)
	}
	what, them := "a copy", "it"
	if len(c.Paths) > 1 {
		what, them = fmt.Sprint(len(c.Paths), " copies"), "them"
	}
	return problem.New(problem.Conflict, "a secret of %s is still in %s of %s's %s: %s",
		servers, what, c.Of.Title, filepath.Base(c.Of.Path), strings.Join(c.Paths, ", ")).With(problem.Advise("delete "+them), rotate)
}
