package gatestore

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

type listing struct {
	Time    time.Time `json:"time"`
	Tools   []string  `json:"tools"`
	Partial bool      `json:"partial,omitzero"`
}

// Listing returns a server's stored listing.
func (k *Pins) Listing(ctx context.Context, id server.ID) (pin.Listing, error) {
	var out pin.Listing
	err := k.vault.View(ctx, func(tx vault.Tx) error {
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

// draft is a listing whose pages are still arriving.
type draft struct {
	opening pin.Digest // of the first page
	tools   map[string]pin.Definition
	bytes   int
	partial bool
}

func newDraft(firstPage []pin.Definition) *draft {
	d := &draft{tools: make(map[string]pin.Definition, len(firstPage))}
	d.add(firstPage)
	d.opening = d.digest()
	return d
}

func (d *draft) add(defs []pin.Definition) {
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

// digest ignores the order of the tools, which many servers shuffle.
func (d *draft) digest() pin.Digest {
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(d.tools)) {
		def := d.tools[name]
		text = append(append(text, def.Digest...), def.Annotations()...)
	}
	return pin.Sum(text)
}

func (d *draft) listing(now time.Time) listing {
	out := listing{Time: now, Partial: d.partial}
	for _, name := range slices.Sorted(maps.Keys(d.tools)) {
		out.Tools = append(out.Tools, string(d.tools[name].JSON()))
	}
	return out
}
