package clientconfig

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/toolgate/toolgate/core/configtext"
	"github.com/toolgate/toolgate/ports"
)

const serversKey = "mcpServers"

// document is a parsed file. Edits splice its text at the parser's offsets.
type document struct {
	text    []byte
	root    *hujson.Value
	servers *hujson.Value // nil if the file has none
}

func parse(text []byte) (*document, error) {
	text = orEmptyObject(text)
	root, err := configtext.JSONTree(text)
	if err != nil {
		return nil, leftAlone(err)
	}
	d := &document{text: text, root: root, servers: member(root, serversKey)}
	if err := d.checkObject(d.root, "the file"); err != nil {
		return nil, err
	}
	if d.servers != nil {
		return d, d.checkObject(d.servers, serversKey)
	}
	return d, nil
}

func flaw(line int, what string) error { return leftAlone(fmt.Errorf("line %d: %s", line, what)) }

func leftAlone(cause error) error {
	return fmt.Errorf("%w, so it was left as it is; mend it or move it away, then try again", cause)
}

func (d *document) line(offset int) int { return 1 + bytes.Count(d.text[:offset], []byte("\n")) }

// checkObject also refuses a repeated name, which clients read in different ways.
func (d *document) checkObject(v *hujson.Value, what string) error {
	if v.Value.Kind() != '{' {
		return flaw(d.line(v.StartOffset), what+" is not a JSON object")
	}
	seen := map[string]bool{}
	for _, m := range members(v) {
		name := stringOf(&m.Name)
		if seen[name] {
			return flaw(d.line(m.Name.StartOffset), what+" has the same name twice")
		}
		seen[name] = true
	}
	return nil
}

// with returns the text with an entry added, or its command and args updated.
func (d *document) with(name string, entry ports.Entry) ([]byte, error) {
	command, args := field("command", quote(entry.Command)), field("args", list(entry.Args))
	style := d.style()
	fresh := style.object(name, []string{command + ",", args})
	if d.servers == nil {
		return d.insert(d.root, style.object(serversKey, fresh)), nil
	}
	old := member(d.servers, name)
	if old == nil {
		return d.insert(d.servers, fresh), nil
	}
	if err := d.checkObject(old, "the entry"); err != nil {
		return nil, err
	}

	program, oldArgs := member(old, "command"), elements(member(old, "args"))
	if program == nil || len(oldArgs) != len(entry.Args) {
		return nil, flaw(d.line(old.StartOffset), "the entry lacks its command or has other arguments")
	}
	// One string at a time, so that comments between arguments stay.
	changes := map[*hujson.Value]string{program: entry.Command}
	for i := range oldArgs {
		changes[&oldArgs[i]] = entry.Args[i]
	}
	text := slices.Clone(d.text)
	for _, v := range slices.Backward(slices.Collect(old.All())) {
		if now, ours := changes[v]; ours && stringOf(v) != now {
			text = slices.Replace(text, v.StartOffset, v.EndOffset, []byte(quote(now))...)
		}
	}
	return text, nil
}

// without returns the text with an entry removed, if there is one.
func (d *document) without(name string) []byte {
	if i := index(d.servers, name); i >= 0 {
		return d.remove(d.servers, i)
	}
	return d.text
}
