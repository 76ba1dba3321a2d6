package gatestore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// observer is what this process knows of one server.
type observer struct {
	pins func(context.Context) (pin.Set, error)

	mu    sync.Mutex
	draft *draft
	// listed is the last whole listing seen here. Only a different one is stored,
	// or two processes that see different tools would overwrite each other for ever.
	listed pin.Digest
}

// errUnchanged ends a transaction without a commit.
var errUnchanged = errors.New("nothing to save")

// Observe takes note of one page of a live listing; first and last say where the
// page stands in it. It pins new tools, audits each change once and keeps the
// listing for display. When nothing has changed, it neither writes nor scans.
func (k *Pins) Observe(ctx context.Context, id server.ID, defs []pin.Definition, first, last, strict bool) error {
	o := k.observer(id)
	o.mu.Lock()
	defer o.mu.Unlock()
	whole, digest := o.collect(defs, first, last)
	outdated := func(set pin.Set) bool {
		return whole != nil && digest != set.Listing && (digest != o.listed || set.Listing == "")
	}
	settled := func(set pin.Set) bool {
		return !outdated(set) && !slices.ContainsFunc(defs, func(def pin.Definition) bool { return !set.IsRecorded(def, strict) })
	}

	set, err := o.pins(ctx)
	if err == nil && !settled(set) {
		err = k.vault.Update(ctx, func(tx vault.Tx) error {
			set, err := LoadPins(tx, id)
			if err != nil {
				return err
			}
			if settled(set) { // another process came first
				return errUnchanged
			}
			if outdated(set) {
				set.Listing = digest
				if err := listings.Put(tx, id.Key(), whole.listing(k.now())); err != nil {
					return err
				}
			}
			added, records := observe(&set, id, defs, strict)
			return k.save(tx, id, set, added, records)
		})
	}
	if err != nil && !errors.Is(err, errUnchanged) {
		return fmt.Errorf("pin the tools of server %s: %w", id.Name, err)
	}
	if whole != nil {
		o.listed = digest
	}
	return nil
}

func observe(set *pin.Set, id server.ID, defs []pin.Definition, strict bool) (added texts, records []audit.Record) {
	added = texts{}
	for _, def := range defs {
		if set.IsRecorded(def, strict) {
			continue
		}
		text := def.JSON()
		added[pin.Sum(text)] = string(text)
		change, made := set.Observe(def, strict)
		if !made {
			continue
		}
		record := audit.Record{Event: audit.ToolChanged, Agent: id.Agent, Server: id.Name, Tool: def.Name, Verdict: "usable", Detail: changeID(id, change)}
		if _, held := set.Check(def, strict); held != nil {
			record.Verdict = "held"
		}
		if len(set.Pins[def.Name].Accepted) == 0 {
			record.Detail += " new"
		}
		if change.Safer {
			record.Detail += " claims_safer"
		}
		if change.Flagged() {
			record.Detail += " suspicious"
		}
		records = append(records, record)
	}
	return added, records
}

func (k *Pins) observer(id server.ID) *observer {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.servers[id] == nil {
		k.servers[id] = &observer{pins: vault.Watch(k.vault, func(tx vault.Tx) (pin.Set, error) { return LoadPins(tx, id) })}
	}
	return k.servers[id]
}

// collect adds a page to the listing under way, and returns that once it is whole.
func (o *observer) collect(defs []pin.Definition, first, last bool) (*draft, pin.Digest) {
	if first {
		// Sessions may page through the same listing at once. The later one must
		// not wipe out the pages that the earlier one has added.
		fresh := newDraft(defs)
		if o.draft == nil || last || o.draft.opening != fresh.opening {
			o.draft = fresh
		}
	} else if o.draft != nil {
		o.draft.add(defs)
	}
	whole := o.draft
	if !last || whole == nil {
		return nil, ""
	}
	o.draft = nil
	return whole, whole.digest()
}
