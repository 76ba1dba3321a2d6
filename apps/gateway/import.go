package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/config/clientconfig"
	"github.com/toolgate/toolgate/adapters/store/localdisk"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/registry"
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
	read, err := readManifest(c, h, source)
	if err != nil {
		return err
	}
	p := admin.Import{Agent: console.Agent(c), NoProbe: c.Bool("no-probe")}
	p.Source = admin.Source{Manifest: &read, Only: commaSeparated(c, "only"), AllowPrivate: c.StringSlice("allow-private")}
	if p.Env, err = givenValues(c); err != nil {
		return err
	}
	if p.Limits, err = console.ReadLimits(c); err != nil {
		return err
	}
	switch preview, err := administer(c, h, admin.ImportPreview, p); {
	case err != nil:
		return err
	case c.Bool("dry-run"):
		return printPreviews(c, preview)
	default:
		return importAll(c, h, p, preview.Items)
	}
}

// commaSeparated returns the values of a flag that may be repeated, each of which may hold several.
func commaSeparated(c *cli.Context, flag string) []string {
	return strings.FieldsFunc(strings.Join(c.StringSlice(flag), ","), func(r rune) bool { return r == ',' })
}

func readManifest(c *cli.Context, h *home.Home, source string) (read admin.Manifest, err error) {
	options := manifest.Options{Wording: commandline.WordRemedy}
	if _, err := os.Stat(source); err != nil && manifest.IsAddress(source) {
		read, err := administer(c, h, admin.ImportRead, admin.ManifestSource{URL: secret.New(source), AllowPrivate: c.StringSlice("allow-private"), Options: options})
		if read.File != "" {
			console.Tell(c, "Read the repository's "+read.File+".")
		}
		return read, err
	}
	name, input := "stdin", c.App.Reader
	if source != "-" {
		file, err := os.Open(source)
		if err != nil { // The path is not repeated, since it may be an address that holds a key.
			return read, fmt.Errorf("open the file: %w; an address starts with https://", errors.Unwrap(err))
		}
		defer file.Close()
		name, input = source, file
		// A pipe, such as <(curl ...), is treated as untrusted text, as stdin is.
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && !strings.HasPrefix(source, "/dev/") {
			path, err := localdisk.Abs(source)
			if err != nil {
				return read, err
			}
			options.Local, options.Syntax = clientconfig.LocalFile(path), clientconfig.SyntaxOf(path)
		}
	}
	text, err := plaintext.Read(input, manifest.MaxSize)
	if err == nil {
		read, err = administer(c, h, admin.ImportRead, admin.ManifestSource{Text: secret.New(text), Options: options})
	}
	if err != nil {
		return read, fmt.Errorf("read %s: %w", name, err)
	}
	return read, nil
}

func printPreviews(c *cli.Context, preview admin.ImportPreviews) error {
	if c.Bool("json") {
		return console.PrintJSON(c, preview.Servers)
	}
	var texts []string
	for _, item := range preview.Items {
		texts = append(texts, describeItem(item))
	}
	console.Print(c, strings.Join(texts, "\n\n"))
	return nil
}

func describeItem(item install.ImportItem) string {
	p := item.Preview()
	preview := install.Preview{
		Agent: item.Spec.ID.Agent, Name: p.Name, Origin: p.Origin, Env: p.Env, Dir: p.Dir,
		URL: p.URL, Headers: p.Headers, Missing: p.Missing, Findings: p.Findings, Notes: p.Notes, Reach: p.Reach,
	}
	if p.Command != "" {
		preview.Command = append([]string{p.Command}, p.Args...)
	}
	text := describePreview(preview)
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

	file string // This is the file that holds its entry.
}

// importAll goes on past a server that fails, and names them all at the end.
func importAll(c *cli.Context, h *home.Home, p admin.Import, items []install.ImportItem) error {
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
		row, err := importOne(c, h, p, item)
		switch {
		case c.Err() != nil || errors.Is(err, console.ErrReported):
			return console.ErrReported
		case errors.Is(err, errDeclined), item.Skipped():
			row.Status = "skipped"
		case err != nil && item.Installable():
			row.Reason = commandline.Describe(err)
			console.Tell(c, row.Reason)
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

func importOne(c *cli.Context, h *home.Home, p admin.Import, item install.ImportItem) (row imported, err error) {
	console.Print(c, describeItem(item))
	if row.ImportPreview = item.Preview(); !item.Installable() {
		return row, item.Err()
	}
	if err := goAhead(c, "Import it?"); err != nil {
		return row, err
	}
	p.Only = []string{row.Pick}
	if item, err = completeItem(c, h, &p, item); err != nil {
		return row, err
	}
	row.ImportPreview = item.Preview()
	if item.Skipped() {
		console.Print(c, item.Obstacle.Detail)
		return row, errDeclined
	} else if err := item.Err(); err != nil {
		return row, explainMissing(err)
	}
	if p.Limits, err = askAgreement(c, item.Spec.ID.Name, p.Limits, item.Spec.Reach); err != nil {
		return row, err
	}
	p.ServerName = item.Spec.ID.Name
	warnOfStart(c, item.Command != nil)
	all, err := administer(c, h, admin.ImportInstall, p)
	if err != nil {
		return row, err
	}
	done := all.Servers[0]
	row.ImportPreview, row.Status, row.file = done.Preview, done.Report.Server.Status, done.Report.Entry.File
	switch {
	case done.Err != nil:
		return row, done.Err
	case done.Unconnected == nil:
		return row, printInstalled(c, done.Report)
	}
	row.Next = commandToConnect(item.Spec.ID)
	console.Print(c, fmt.Sprintf("Installed %s for agent %s, but %s.\nConnect it with `%s`.", done.Name, p.Agent, commandline.Describe(done.Unconnected), row.Next))
	return row, nil
}

// completeItem asks for an item's values and sets them in p. It reviews the item again if there are new ones.
func completeItem(c *cli.Context, h *home.Home, p *admin.Import, item install.ImportItem) (install.ImportItem, error) {
	given, err := askValues(c, item.UnsetInputs(), item.Given)
	if err != nil {
		return item, err
	}
	p.Env = registry.Values{}
	for _, input := range item.Inputs {
		if value, found := given[input.Name]; found {
			p.Env[item.ID+"."+input.Name] = value
		}
	}
	if maps.EqualFunc(given, item.Given, secret.Text.Equal) {
		return item, nil
	}
	again, err := administer(c, h, admin.ImportPreview, *p)
	if err != nil {
		return item, err
	}
	return again.Items[0], nil
}
