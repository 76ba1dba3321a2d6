package gateway

import (
	"maps"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/registry/install"
)

func undoSetup(c *cli.Context, _ *home.Home, s *install.Setup) error {
	undone, err := s.Undo(c.Context, c.Bool("dry-run"))
	if err != nil {
		printDataNotes(c, undone.Notes) // the data may be back already
		return err
	}
	for _, list := range []struct {
		what  string
		names []string
	}{{"restore", undone.Restored}, {"remove the entry", undone.Removed}, {"leave alone, since it has been changed or removed", undone.Kept}} {
		for _, name := range list.names {
			console.Print(c, "  "+plaintext.Line(name)+": "+list.what)
		}
	}
	printDataNotes(c, undone.Notes)
	switch {
	case c.Bool("dry-run"):
		console.Print(c, "Nothing was changed.")
		return nil
	case undone.Exact:
		console.Print(c, "The file is as it was, byte for byte.")
	default:
		console.Print(c, "The file had changed since, so only those entries were put back.")
	}
	console.Print(c, "Restart the client. The servers are still in Toolgate; `toolgate remove NAME` drops one.")
	return nil
}

// printDataNotes shows, for each entry, what became of its server's data.
func printDataNotes(c *cli.Context, notes map[string][]string) {
	for _, name := range slices.Sorted(maps.Keys(notes)) {
		for _, note := range notes[name] {
			console.Print(c, plaintext.Line("  "+name+": "+note))
		}
	}
}
