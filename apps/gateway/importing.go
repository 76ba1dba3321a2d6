package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/console"
	"github.com/toolgate/toolgate/apps/internal/home"
	"github.com/toolgate/toolgate/core/importing"
	"github.com/toolgate/toolgate/core/server"
)

// imported is a row of import's JSON.
type imported struct {
	importing.Preview
	// Status is the server's, or "skipped" or "failed".
	Status server.Status `json:"status"`
	// Next is the command that connects it.
	Next string `json:"next,omitzero"`

	file string // which holds its entry
}

// importAll goes on past a server that fails, and names them all at the end.
func importAll(c *cli.Context, h *home.Home, importer *importing.Importer, items []importing.Item) error {
	results := c.App.Writer
	if c.Bool("json") {
		c.App.Writer = c.App.ErrWriter
	}
	var rows []imported
	var failed []string
	var file string
	for i, item := range items {
		if i > 0 {
			console.Print(c, "")
		}
		row, err := importOne(c, h, importer, item)
		switch {
		case c.Err() != nil || errors.Is(err, console.ErrReported):
			return console.ErrReported
		case errors.Is(err, errDeclined), item.Skipped():
			row.Status = "skipped"
		case err != nil && item.Installable():
			console.Tell(c, err.Error())
			row.Reason = err.Error()
			fallthrough
		case err != nil:
			row.Status, failed = "failed", append(failed, item.Name)
		}
		rows, file = append(rows, row), cmp.Or(file, row.file)
	}
	if file != "" {
		console.Print(c, "\nThe entries are in "+file+". `toolgate setup CLIENT` gives them to a client.")
	}
	if c.App.Writer = results; c.Bool("json") {
		if err := console.PrintJSON(c, rows); err != nil {
			return err
		}
	}
	if failed != nil {
		return fmt.Errorf("not imported: %s. Running the import again leaves the others as they are", strings.Join(failed, ", "))
	}
	return nil
}

func importOne(c *cli.Context, h *home.Home, importer *importing.Importer, item importing.Item) (row imported, err error) {
	console.Print(c, describeItem(item))
	if row.Preview = item.Preview(); !item.Installable() {
		return row, item.Err()
	}
	if err := goAhead(c, "Import it?"); err != nil {
		return row, err
	}
	given, err := askValues(c, item.Open(), item.Given)
	if err == nil {
		item, err = importer.Complete(c.Context, item, given)
	}
	if err != nil {
		return row, err
	}
	row.Preview = item.Preview()
	if item.Skipped() {
		console.Print(c, item.Obstacle.Detail)
		return row, errDeclined
	} else if missing := item.Plan.Missing(); len(missing) > 0 {
		return row, errMissing(item.Name, missing)
	} else if err := item.Err(); err != nil {
		return row, err
	}
	outcome, err := importer.Install(c.Context, item, beginInstall(c, item.Plan))
	if row.Status, row.file = outcome.Record.Status, outcome.Entry.File; err != nil {
		return row, explainNoStart(err)
	}
	if outcome.Unconnected == nil {
		return row, printInstalled(c, h, outcome.Outcome)
	}
	row.Next = item.ConnectCommand()
	console.Print(c, fmt.Sprintf("Installed %s for agent %s, but %v.\nConnect it with `%s`.", item.Plan.ID.Name, h.Agent(), outcome.Unconnected, row.Next))
	return row, nil
}
