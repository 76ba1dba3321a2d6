package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

func importCommand() *cli.Command {
	return &cli.Command{
		Name:        "import",
		Usage:       "install the servers of a client's config, a server.json, a README or a repository",
		ArgsUsage:   "FILE|URL|-",
		Description: "If several servers have an input of one name, give it as SERVER.NAME.",
		Flags: append(append(valueFlags(), console.LimitFlags()...),
			&cli.BoolFlag{Name: "dry-run", Usage: "show what would be installed, and contact none of the servers"},
			&cli.StringSliceFlag{Name: "only", Usage: "import just the server `NAME`, or NAME:WAY for one way to run it"},
			&cli.BoolFlag{Name: "no-probe", Usage: "save the servers without starting or contacting them"},
			&cli.StringSliceFlag{Name: "allow-private", Usage: "let the URL and the servers use `HOST|CIDR` on a private network"},
			console.JSONFlag(),
		),
		Action: oneArg(importServers),
	}
}

func importServers(c *cli.Context, h *home.Home, source string) error {
	importer := h.Importer(c.StringSlice("allow-private"))
	servers, err := readManifest(c, importer, source)
	if err != nil {
		return err
	}
	values, err := givenValues(c)
	if err != nil {
		return err
	}
	only := strings.FieldsFunc(strings.Join(c.StringSlice("only"), ","), func(r rune) bool { return r == ',' })
	choices, err := install.ChooseImports(servers, only, values)
	if err != nil {
		return err
	}
	if importer.Limits, err = console.ReadLimits(c); err != nil {
		return err
	} else if !importer.Limits.IsZero() && len(choices) > 1 {
		return errors.New("what a server may reach is decided for one server at a time: name it with --only")
	}
	items, err := importer.Review(c.Context, choices)
	if err != nil {
		return err
	}
	if c.Bool("dry-run") {
		return printPreviews(c, items)
	}
	return importAll(c, h, importer, items)
}

func readManifest(c *cli.Context, importer *install.Importer, source string) ([]manifest.Server, error) {
	if _, err := os.Stat(source); err != nil && manifest.IsAddress(source) {
		servers, file, err := importer.Fetch(c.Context, secret.New(source))
		if file != "" {
			console.Tell(c, "Read the repository's "+file+".")
		}
		return servers, err
	}
	var options manifest.Options
	name, input := "stdin", c.App.Reader
	if source != "-" {
		file, err := os.Open(source)
		if err != nil { // the path is not repeated: it may be an address that holds a key
			return nil, fmt.Errorf("open the file: %w; an address starts with https://", errors.Unwrap(err))
		}
		defer file.Close()
		name, input = source, file
		// A pipe, such as <(curl ...), is as much somebody else's text as stdin is.
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && !strings.HasPrefix(source, "/dev/") {
			if options.Local, err = home.LocalFile(source); err != nil {
				return nil, err
			}
			if filepath.Base(options.Local.Dir) == ".gemini" {
				options.Syntax = manifest.Dollars
			}
		}
	}
	var servers []manifest.Server
	text, err := console.ReadText(input, manifest.MaxSize)
	if err == nil {
		servers, err = manifest.Parse([]byte(text), options)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return servers, nil
}

func printPreviews(c *cli.Context, items []install.ImportItem) error {
	var previews []install.ImportPreview
	var texts []string
	for _, item := range items {
		previews, texts = append(previews, item.Preview()), append(texts, describeItem(item))
	}
	if c.Bool("json") {
		return console.PrintJSON(c, previews)
	}
	console.Print(c, strings.Join(texts, "\n\n"))
	return nil
}

func describeItem(item install.ImportItem) string {
	p := item.Preview()
	plan := install.Preview{
		Agent: item.Spec.ID.Agent, Name: p.Name, Origin: p.Origin, Env: p.Env, Dir: p.Dir,
		URL: p.URL, Headers: p.Headers, Missing: p.Missing, Findings: p.Findings, Notes: p.Notes, Reach: p.Reach,
	}
	if p.Command != "" {
		plan.Command = append([]string{p.Command}, p.Args...)
	}
	text := describePlan(plan)
	line := func(label, value string) { text += labelled(label, value) }
	if item.ID != item.Name {
		line("Entry", strings.TrimSuffix(item.ID+", of "+p.Project, ", of "))
	}
	for _, other := range p.Alternatives {
		if other.Installable {
			line("Or", "--only "+other.Pick+" for "+strings.TrimSpace(other.URL+strings.Join(append([]string{other.Command}, other.Args...), " ")))
		}
	}
	if item.Obstacle.Reason == install.Blocked {
		line("Left out", "the scan blocks it")
	} else if !p.Installable {
		line("Left out", item.Obstacle.Detail)
	}
	return text
}

// imported is a row of import's JSON.
type imported struct {
	install.ImportPreview
	// Status is the server's, or "skipped" or "failed".
	Status server.Status `json:"status"`
	// Next is the command that connects it.
	Next string `json:"next,omitzero"`

	file string // which holds its entry
}

// importAll goes on past a server that fails, and names them all at the end.
func importAll(c *cli.Context, h *home.Home, importer *install.Importer, items []install.ImportItem) error {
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
			row.Status, failed = "failed", append(failed, item.ID)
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

func importOne(c *cli.Context, h *home.Home, importer *install.Importer, item install.ImportItem) (row imported, err error) {
	console.Print(c, describeItem(item))
	if row.ImportPreview = item.Preview(); !item.Installable() {
		return row, item.Err()
	}
	if err := goAhead(c, "Import it?"); err != nil {
		return row, err
	}
	given, err := askValues(c, item.UnsetInputs(), item.Given)
	if err == nil {
		item, err = importer.Complete(c.Context, item, given)
	}
	if err != nil {
		return row, err
	}
	row.ImportPreview = item.Preview()
	if item.Skipped() {
		console.Print(c, item.Obstacle.Detail)
		return row, errDeclined
	} else if missing := item.Spec.Missing(); len(missing) > 0 {
		return row, errMissing(item.ID, missing)
	} else if err := item.Err(); err != nil {
		return row, err
	}
	if item.Spec, err = agreeToPlan(c, importer.Installs, item.Spec); err != nil {
		return row, err
	}
	row.ImportPreview = item.Preview()
	outcome, err := importer.Install(c.Context, item, beginInstall(c, item.Spec))
	if row.Status, row.file = outcome.Record.Status, outcome.Entry.File; err != nil {
		return row, explainNoStart(err)
	}
	if outcome.Unconnected == nil {
		return row, printInstalled(c, h, outcome.Result)
	}
	row.Next = item.ConnectCommand()
	console.Print(c, fmt.Sprintf("Installed %s for agent %s, but %v.\nConnect it with `%s`.", item.Spec.ID.Name, h.Agent(), outcome.Unconnected, row.Next))
	return row, nil
}
