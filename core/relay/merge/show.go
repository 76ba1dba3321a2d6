package merge

import (
	"cmp"
	"errors"
	"hash/fnv"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/rawjson"
)

var errLate = errors.New("it has not answered yet, and is announced when it does")

func (m *member) digested(inventory *gate.ServerList) (names map[string]string) {
	if inventory == nil {
		return nil
	}
	for _, name := range inventory.Names() {
		if a := alias(m.prefix, name); a != m.prefix+name {
			if names == nil {
				names = map[string]string{}
			}
			names[a] = cmp.Or(names[a], name)
		}
	}
	return names
}

func (m *member) realName(k kind, alias string) (name string, known bool) {
	m.view.mu.Lock()
	defer m.view.mu.Unlock()
	name, known = m.shelves[k].names[alias]
	return name, known
}

// show returns the items that the client may see now, under their merged names,
// and whether clients knew others. If there are none, it may say why.
func (m *member) show(k kind) (items []rawjson.Value, changed bool, cause error) {
	v, s := m.view, &m.shelves[k]
	v.mu.Lock()
	g, inventory, names, cause := m.gate, s.inventory, s.names, s.cause
	if inventory == nil && cause == nil && s.taking != nil && s.taken.IsZero() {
		cause = errLate
	}
	v.mu.Unlock()
	if inventory != nil {
		items, cause = g.Visible(m.view.life, inventory)
		items = m.rename(k, items, names)
	}

	var fingerprint uint64
	for _, item := range items {
		sum := fnv.New64a()
		sum.Write(item)
		fingerprint += sum.Sum64()
	}
	v.mu.Lock()
	changed, s.told = s.told != fingerprint, fingerprint
	news := cause != nil && cause.Error() != m.reported && !m.dismissed
	if news {
		m.reported = cause.Error()
	} else if len(items) > 0 && k == tools {
		m.reported = ""
	}
	v.mu.Unlock()
	if news {
		v.config.OnMissing(m.name, cause)
	}
	return items, changed, cause
}

// rename leaves out an item whose name is repeated, or could be read in two ways.
func (m *member) rename(k kind, items []rawjson.Value, names map[string]string) (renamed []rawjson.Value) {
	seen := map[string]bool{}
	for _, item := range items {
		members := item.Object()
		written := members.Get(k.key())
		name, _ := written.Text()
		if name == "" || seen[name] || members.CheckUnambiguous(k.key()) != nil {
			continue
		}
		seen[name] = true
		if a := alias(m.prefix, name); k >= resources {
			renamed = append(renamed, members.With(k.key(), m.markURI(written)).Value())
		} else if cmp.Or(names[a], name) == name {
			renamed = append(renamed, members.With(k.key(), rawjson.String(a)).With("_meta", m.markPages(members.Get("_meta"))).Value())
		}
	}
	return renamed
}
