package clientconfig

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/toolgate/toolgate/ports"
)

const (
	serversKey = "mcpServers"
	// maxBrackets bounds the parser's recursion, which has no limit of its own.
	maxBrackets = 20_000
)

// document is a parsed file. Edits splice its text at the parser's offsets.
type document struct {
	text    []byte
	root    *hujson.Value
	servers *hujson.Value // nil if the file has none
}

func parse(text []byte) (*document, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}\n")
	}
	if bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("[")) > maxBrackets {
		return nil, fmt.Errorf("it has more than %d opening brackets; check that it is the right file", maxBrackets)
	}
	// The parser wants a line comment ended, even at the end of the file.
	root, err := hujson.Parse(append(slices.Clip(text), '\n'))
	if err != nil {
		var line, column int // the rest of its message may quote a secret
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column)
		return nil, flaw(min(line, 1+bytes.Count(text, []byte("\n"))), fmt.Sprintf("it is not valid JSON (column %d)", column))
	}
	d := &document{text: text, root: &root, servers: member(&root, serversKey)}
	if err := d.checkObject(d.root, "the file"); err != nil {
		return nil, err
	}
	if d.servers != nil {
		return d, d.checkObject(d.servers, serversKey)
	}
	return d, nil
}

func flaw(line int, what string) error {
	return fmt.Errorf("line %d: %s, so it was left as it is; mend it or move it away, then try again", line, what)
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
