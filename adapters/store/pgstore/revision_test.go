package pgstore_test

import (
	"fmt"
	"testing"

	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
)

var table = vault.Declare[int]("t", vault.HomeOwned, vault.FromBackup)

func watchesByOwner(t *testing.T, url string) {
	keys := &memory.Keys{}
	here, there := vault.New(caughtUp{open(t, url)}, keys), vault.New(open(t, url), keys)
	set := func(v *vault.Vault, value int, names ...string) {
		must(t, v.Update(t.Context(), func(tx vault.Tx) error {
			for _, name := range names {
				must(t, table.Put(tx, name, value))
			}
			return nil
		}))
	}
	var otherKeys []string
	for i := range 300 {
		otherKeys = append(otherKeys, fmt.Sprint("other", i, "/a"))
	}
	set(there, 0, "nova/a")
	for name, c := range map[string]struct {
		read   func(vault.Tx) (int, error)
		narrow bool
	}{
		"a key":            {func(tx vault.Tx) (int, error) { n, _, err := table.Get(tx, "nova/a"); return n, err }, true},
		"an owner's keys":  {func(tx vault.Tx) (int, error) { all, err := table.List(tx, "nova/"); return all[0], err }, true},
		"a shorter prefix": {func(tx vault.Tx) (int, error) { all, err := table.List(tx, "no"); return all[0], err }, false},
		"many owners": {func(tx vault.Tx) (int, error) {
			for _, other := range otherKeys[:40] {
				table.Has(tx, other)
			}
			n, _, err := table.Get(tx, "nova/a")
			return n, err
		}, false},
	} {
		reads := 0
		current := vault.Watch(here, func(tx vault.Tx) (int, error) { reads++; return c.read(tx) })
		for i, edit := range []func(int){
			func(n int) { set(there, n, "nova/a") },
			func(n int) { set(there, n, "nova/a") },
			func(n int) { set(here, n, "nova/a") },
			func(n int) { set(there, n, append(otherKeys, "nova/a")...) },
		} {
			edit(i)
			if got, err := current(t.Context()); got != i || err != nil {
				t.Errorf("%s: got %d, %v after edit %d", name, got, err, i)
			}
		}
		before := reads
		set(there, 9, "zed/a")
		set(here, 9, "novae/a")
		if _, err := current(t.Context()); err != nil || (reads == before) != c.narrow {
			t.Errorf("%s: %d reads, %v after other owners' edits", name, reads-before, err)
		}
	}
}
