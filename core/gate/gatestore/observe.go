package gatestore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// observer is what this process knows of one server.
type observer struct {
	pins func(context.Context) (pin.Set, error)

	mu      sync.Mutex
	pending *pendingListing
	// listed is the last whole listing seen here. Only a different one is stored,
	// or two processes that see different tools would overwrite each other for ever.
	listed pin.Digest
}

// errUnchanged ends a transaction without a commit.
var errUnchanged = errors.New("nothing to save")

// Observe records one page of a live listing. The flags first and last say where the page
// stands in it. It pins new tools, audits each change once and stores the listing for display.
// If nothing has changed, it neither writes nor scans.
func (p *Pins) Observe(ctx context.Context, id server.ID, defs []pin.Definition, first, last, strict bool) error {
	o := p.observer(id)
	o.mu.Lock()
	defer o.mu.Unlock()
	whole, digest := o.collect(defs, first, last)
	outdated := func(set pin.Set) bool {
		return whole != nil && digest != set.Listing && (digest != o.listed || set.Listing == "")
	}
	recorded := func(set pin.Set) bool {
		return !outdated(set) && !slices.ContainsFunc(defs, func(def pin.Definition) bool { return !set.IsRecorded(def, strict) })
	}

	set, err := o.pins(ctx)
	if err == nil && !recorded(set) {
		err = p.vault.Update(ctx, func(tx vault.Tx) error {
			set, err := LoadPins(tx, id)
			if err != nil {
				return err
			}
			if recorded(set) { // Another process has recorded the same.
				return errUnchanged
			}
			if outdated(set) {
				set.Listing = digest
				if err := listings.Put(tx, id.Key(), whole.listing(p.now())); err != nil {
					return err
				}
			}
			added, records := observe(&set, id, defs, strict)
			return p.save(tx, id, set, added, records)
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

func observe(set *pin.Set, id server.ID, defs []pin.Definition, strict bool) (added definitionTexts, records []audit.Record) {
	added = definitionTexts{}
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

func (p *Pins) observer(id server.ID) *observer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.servers[id] == nil {
		p.servers[id] = &observer{pins: vault.Watch(p.vault, func(tx vault.Tx) (pin.Set, error) { return LoadPins(tx, id) })}
	}
	return p.servers[id]
}

// collect adds a page to the listing under way, and returns that once it is whole.
func (o *observer) collect(defs []pin.Definition, first, last bool) (*pendingListing, pin.Digest) {
	if first {
		// Sessions may page through the same listing at once. The later one must
		// not wipe out the pages that the earlier one has added.
		fresh := newPendingListing(defs)
		if o.pending == nil || last || o.pending.firstPage != fresh.firstPage {
			o.pending = fresh
		}
	} else if o.pending != nil {
		o.pending.add(defs)
	}
	whole := o.pending
	if !last || whole == nil {
		return nil, ""
	}
	o.pending = nil
	return whole, whole.digest()
}

type storedListing struct {
	Time    time.Time `json:"time"`
	Tools   []string  `json:"tools"`
	Partial bool      `json:"partial,omitzero"`
}

// Listing returns a server's stored listing.
func (p *Pins) Listing(ctx context.Context, id server.ID) (pin.Listing, error) {
	var out pin.Listing
	err := p.vault.View(ctx, func(tx vault.Tx) error {
		stored, _, err := listings.Get(tx, id.Key())
		if err != nil {
			return err
		}
		out = pin.Listing{Time: stored.Time, Partial: stored.Partial}
		for _, text := range stored.Tools {
			out.Tools = append(out.Tools, rawjson.Value(text).Object())
		}
		out.Pins, err = LoadPins(tx, id)
		return err
	})
	return out, err
}

// ForgetListing drops the stored listing of a server that has become another, and those of the
// agents that borrow it. The pins stay, so a tool of the same name must still match its pin.
func (p *Pins) ForgetListing(ctx context.Context, id server.ID) error {
	return p.vault.Update(ctx, func(tx vault.Tx) error {
		for _, agent := range append(vault.Servers.SharedWith(tx, id), id.Agent) {
			key := server.ID{Agent: agent, Name: id.Name}.Key()
			set, found, err := sets.Get(tx, key)
			if set.Listing = ""; found && err == nil {
				err = errors.Join(sets.Put(tx, key, set), listings.Delete(tx, key))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// pendingListing is a listing whose pages are still arriving.
type pendingListing struct {
	firstPage pin.Digest // is the digest of the first page
	tools     map[string]pin.Definition
	bytes     int
	partial   bool
}

func newPendingListing(firstPage []pin.Definition) *pendingListing {
	d := &pendingListing{tools: make(map[string]pin.Definition, len(firstPage))}
	d.add(firstPage)
	d.firstPage = d.digest()
	return d
}

func (d *pendingListing) add(defs []pin.Definition) {
	for _, def := range defs {
		earlier, again := d.tools[def.Name]
		bytes := d.bytes + def.Size - earlier.Size
		if def.Name == "" || def.Size > pin.MaxDefinitionBytes || bytes > pin.MaxBytes || !again && len(d.tools) >= pin.MaxDefinitions {
			d.partial = true
			continue
		}
		d.tools[def.Name], d.bytes = def, bytes
	}
}

// digest identifies the listing. It ignores the order of the tools, which many servers
// shuffle.
func (d *pendingListing) digest() pin.Digest {
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(d.tools)) {
		def := d.tools[name]
		text = append(append(text, def.Digest...), def.Annotations()...)
	}
	return pin.Sum(text)
}

func (d *pendingListing) listing(now time.Time) storedListing {
	out := storedListing{Time: now, Partial: d.partial}
	for _, name := range slices.Sorted(maps.Keys(d.tools)) {
		out.Tools = append(out.Tools, string(d.tools[name].JSON()))
	}
	return out
}
