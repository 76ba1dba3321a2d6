package clientconfig

import (
	"bytes"
	"fmt"

	"github.com/tailscale/hujson"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/configtext"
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
func (d *document) with(name string, entry ports.ClientEntry) ([]byte, error) {
	return d.edit(name, func(old rawjson.Value) rawjson.Value {
		return old.Object().With("command", rawjson.String(entry.Command)).With("args", rawjson.Encode(entry.Args)).Value()
	})
}

// without returns the text with an entry removed, if there is one.
func (d *document) without(name string) ([]byte, error) {
	return d.edit(name, func(rawjson.Value) rawjson.Value { return nil })
}

func (d *document) edit(name string, next func(old rawjson.Value) rawjson.Value) ([]byte, error) {
	path := []string{serversKey, name}
	draft, err := newDraft(jsonLanguage{}, d.text, [][]string{path})
	if err == nil {
		err = draft.put(path, next(draft.meant.Get(path...)))
	}
	if err != nil {
		return nil, err
	}
	return draft.verified()
}
