package clientconfig

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// History implements [ports.ClientFile].
func (f *File) History(ctx context.Context) (history ports.SetupHistory, err error) {
	writes, err := f.journal(ctx)
	history.Written = len(writes) > 0
	for _, w := range writes {
		for _, s := range w.Swaps {
			before, after := rawjson.Value(s.Before), rawjson.Value(s.After)
			if len(before) == 0 || len(after) == 0 {
				history.Added = slices.DeleteFunc(history.Added, func(added []string) bool { return slices.Equal(added, s.Path) })
			}
			switch {
			case w.Client != "" || len(after) == 0:
			case len(before) == 0:
				history.Added = append(history.Added, s.Path)
			case !sameArguments(before, after):
				var words []string
				for _, value := range append([]rawjson.Value{after.Get("command")}, after.Get("args").Elements()...) {
					word, _ := value.Text() // Set-up wrote only strings there.
					words = append(words, word)
				}
				if relay := f.editor.commandLine.Parse(words); relay != nil {
					history.Taken = append(history.Taken, *relay)
				}
			}
		}
	}
	return history, err
}

// Written implements [ports.Clients].
func (m *Machine) Written(ctx context.Context) (found []ports.ClientFile, err error) {
	var all [][]journalEntry
	err = m.editor.vault.View(ctx, func(tx vault.Tx) (err error) {
		all, err = journals.List(tx, "")
		return err
	})
	for _, writes := range all {
		if at := slices.IndexFunc(writes, func(w journalEntry) bool { return w.Client != "" }); at >= 0 {
			file, err := m.fileAt(writes[at].Client, writes[at].Path)
			if err != nil {
				return nil, err
			}
			found = append(found, asFound(file))
		}
	}
	return found, err
}
