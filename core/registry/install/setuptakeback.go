package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// takeBack plans to undo what an earlier version of set-up has spread. That version offered the servers
// that it took from one client everywhere, and gave each later client entries for them. It returns
// the names of those servers.
func (s *Setup) takeBack(ctx context.Context, p *SetupPlan, req SetupRequest) (taken map[string]bool, err error) {
	histories, err := s.histories(ctx, p)
	if err != nil {
		return nil, err
	}
	if taken, err = s.takenEarlier(ctx, histories); err != nil {
		return nil, err
	}
	restricted := maps.Clone(taken)
	for _, name := range req.Skip {
		delete(restricted, name)
	}
	for _, file := range p.Files {
		if file.Problem != nil {
			continue
		}
		added := map[string]bool{}
		for _, path := range histories[file.Path].Added {
			added[fmt.Sprintf("%q", path)] = true
		}
		for _, step := range file.Steps {
			name := step.Spec.ID.Name
			if step.Action == KeepEntry && restricted[name] && added[fmt.Sprintf("%q", step.Path)] && !slices.Contains(req.Add, name) {
				step.Action = TakeBack
			}
		}
		delete(histories, file.Path)
	}
	// Once a server is restricted, its entries count as wanted. So it waits for the files that this plan does not cover.
	for _, history := range histories {
		for _, path := range history.Added {
			delete(restricted, path[len(path)-1])
		}
	}
	p.Restricted = slices.Sorted(maps.Keys(restricted))
	return taken, nil
}

// histories returns, by their paths, those of the plan's files and of all other configs on the machine.
func (s *Setup) histories(ctx context.Context, p *SetupPlan) (map[string]ports.SetupHistory, error) {
	files, err := s.Clients.Files("")
	for _, file := range p.Files {
		files = append(files, file.file)
	}
	histories := map[string]ports.SetupHistory{}
	for _, file := range files {
		if history, err := file.History(ctx); err == nil { // A file that cannot be reached has its own problem.
			histories[file.Place().Path] = history
		}
	}
	return histories, err
}

// takenEarlier leaves out a server that was installed, added or connected before an entry was matched
// with it, and one that has been restricted, even if a person has since offered it everywhere again.
func (s *Setup) takenEarlier(ctx context.Context, histories map[string]ports.SetupHistory) (map[string]bool, error) {
	taken := map[string]bool{}
	return taken, s.Importer.Servers.Records.vault.View(ctx, func(tx vault.Tx) error {
		for _, history := range histories {
			for _, relay := range history.Taken {
				key := server.ID{Agent: relay.Agent, Name: relay.Server}.Key()
				from, found, damaged := sources.Get(tx, key)
				if spec := from.Spec; s.isOurs(relay) && found && damaged == nil && vault.Servers.Has(tx, key) &&
					!spec.NoEntry && spec.Author != server.Publisher && spec.Candidate.Origin == (registry.Origin{}) {
					taken[relay.Server] = true
				}
			}
		}
		return nil
	})
}

// restrict makes a server one that is served only by its name. Its entry in the workspace goes first,
// so that after a crash the server is still found.
func (s *Setup) restrict(ctx context.Context, name string) error {
	id, servers := server.ID{Agent: s.Importer.Agent, Name: name}, s.Importer.Servers
	if err := servers.Entries.remove(ctx, id); err != nil {
		return err
	}
	return servers.Records.vault.Update(ctx, func(tx vault.Tx) error {
		record, err := vault.Server(tx, id)
		if err != nil || record.Owner != "" {
			return err
		}
		from, _, err := sources.Get(tx, id.Key())
		record.FromClient, from.Spec.NoEntry = true, true
		return errors.Join(err, sources.Put(tx, id.Key(), from), vault.Servers.Put(tx, id.Key(), record))
	})
}
