package gateway

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/console"
	"github.com/toolgate/toolgate/apps/internal/home"
	"github.com/toolgate/toolgate/core/importing"
	"github.com/toolgate/toolgate/core/install"
	"github.com/toolgate/toolgate/core/manifest"
	"github.com/toolgate/toolgate/core/plaintext"
	"github.com/toolgate/toolgate/core/secret"
)

func importCommands() []*cli.Command {
	return []*cli.Command{{
		Name:        "import",
		Usage:       "install the servers of a client's config, a server.json, a README or a repository",
		ArgsUsage:   "FILE|URL|-",
		Description: "If several servers have an input of one name, give it as SERVER.NAME.",
		Flags: append(valueFlags(),
			&cli.BoolFlag{Name: "dry-run", Usage: "show what would be installed, and contact none of the servers"},
			&cli.StringSliceFlag{Name: "only", Usage: "import just the server `NAME`, or NAME:WAY for one way to run it"},
			&cli.BoolFlag{Name: "no-probe", Usage: "save the servers without starting or contacting them"},
			&cli.StringSliceFlag{Name: "allow-private", Usage: "let the URL and the servers use `HOST|CIDR` on a private network"},
			console.JSONFlag(),
		),
		Action: home.Action(importServers),
	}, setupCommand()}
}

func importServers(c *cli.Context, h *home.Home) error {
	args, err := console.Args(c, 1, 1)
	if err != nil {
		return err
	}
	importer := h.Importer(c.StringSlice("allow-private"))
	servers, err := readManifest(c, importer, args[0])
	if err != nil {
		return err
	}
	values, err := givenValues(c)
	if err != nil {
		return err
	}
	only := strings.FieldsFunc(strings.Join(c.StringSlice("only"), ","), func(r rune) bool { return r == ',' })
	choices, err := importing.Choose(servers, only, values)
	if err != nil {
		return err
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

func readManifest(c *cli.Context, importer *importing.Importer, source string) ([]manifest.Server, error) {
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
			if options.Local, err = home.Surroundings(source); err != nil {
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

func printPreviews(c *cli.Context, items []importing.Item) error {
	var previews []importing.Preview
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

func describeItem(item importing.Item) string {
	p := item.Preview()
	plan := install.Preview{
		Agent: item.Plan.ID.Agent, Name: p.Name, Origin: p.Origin, Env: p.Env, Dir: p.Dir,
		URL: p.URL, Headers: p.Headers, Missing: p.Missing, Findings: p.Findings, Notes: p.Notes,
	}
	if p.Command != "" {
		plan.Command = append([]string{p.Command}, p.Args...)
	}
	text := describePlan(plan)
	line := func(label, value string) { text += fmt.Sprintf("\n  %-10s%s", label+":", plaintext.Line(value)) }
	for _, other := range p.Alternatives {
		if other.Installable {
			line("Or", "--only "+item.Name+":"+other.Way+" for "+strings.TrimSpace(other.URL+strings.Join(append([]string{other.Command}, other.Args...), " ")))
		}
	}
	if item.Obstacle.Reason == importing.Blocked {
		line("Left out", "the scan blocks it")
	} else if !p.Installable {
		line("Left out", item.Obstacle.Detail)
	}
	return text
}
