package clientconfig

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tailscale/hujson"

	"github.com/toolgate/toolgate/fixtures/peers"
)

const plain = `{
  "mcpServers": {
    "s": {
      "command": "/bin/toolgate",
      "args": ARGS
    }
  }
}
`

func TestPutChangesOnlyOurEntry(t *testing.T) {
	for name, c := range map[string]struct{ before, after string }{
		"empty":  {"", plain},
		"blank":  {" \n", plain},
		"BOM":    {"\ufeff{}\n", plain},
		"UTF-16": {"\xff\xfe{\x00}\x00\n\x00", plain},
		"tabs, CRLF and comments": {
			"// top\r\n{\r\n\t\"mcpServers\": {\r\n\t\t\"x\": {} // mine \r\n\t\t// \"y\": {}\r\n\t},\r\n\t\"z\": 1.0\r\n} // end",
			"// top\r\n{\r\n\t\"mcpServers\": {\r\n\t\t\"x\": {}, // mine \r\n\t\t// \"y\": {}\r\n\t\t\"s\": {\r\n\t\t\t\"command\": \"/bin/toolgate\",\r\n\t\t\t\"args\": ARGS\r\n\t\t}\r\n\t},\r\n\t\"z\": 1.0\r\n} // end",
		},
		"trailing commas": {
			"{\n \"mcpServers\": {\n  \"x\": {},\n },\n}",
			"{\n \"mcpServers\": {\n  \"x\": {},\n  \"s\": {\n   \"command\": \"/bin/toolgate\",\n   \"args\": ARGS\n  },\n },\n}",
		},
		"keys that the user added": {
			`{"mcpServers": {"s": {"env": {"A": "b"}, "args": ARGS, /* moved */ "command": "/old", "timeout": 5}}}`,
			`{"mcpServers": {"s": {"env": {"A": "b"}, "args": ARGS, /* moved */ "command": "/bin/toolgate", "timeout": 5}}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := saved(t, c.before)
			for range 2 {
				must(t, w.add())
				w.want(c.after)
			}
		})
	}
}

func TestABridgeCanBecomeAProxy(t *testing.T) {
	w := saved(t, plain)
	proxy := entry("a", w.home)
	proxy.Args[0] = "proxy"
	must(t, w.Put(t.Context(), w.path, "s", proxy))
	w.want(strings.Replace(plain, "ARGS", list(proxy.Args), 1))
}

func TestDeleteKeepsTheNeighbours(t *testing.T) {
	for before, after := range map[string]string{
		`OURS`:                                   ``,
		`OURS,"x":1`:                             `"x":1`,
		`"x":1,OURS`:                             `"x":1`,
		`"x":1,OURS,`:                            `"x":1,`,
		`"x":1 /* a, */ ,OURS /* b, */ ,"y":2`:   `"x":1 /* a, */ , /* b, */ "y":2`,
		"\n  \"x\":1, // a\n  OURS\n":            "\n  \"x\":1 // a\n",
		"\r\n  // a\r\n  OURS,\r\n  \"x\":1\r\n": "\r\n  // a\r\n  \"x\":1\r\n",
	} {
		w := saved(t, `{"mcpServers":{`+strings.Replace(before, "OURS", `"s":{"command":"x","args":ARGS}`, 1)+`}}`)
		must(t, w.drop())
		w.want(`{"mcpServers":{` + after + `}}`)
	}
}

// meaning is what a client reads in a file, apart from our entry.
func meaning(t *testing.T, text string) (rest map[string]any, hasOurs bool) {
	standard, err := hujson.Standardize([]byte(text + "\n"))
	must(t, err)
	decoder := json.NewDecoder(strings.NewReader(string(standard)))
	decoder.UseNumber()
	must(t, decoder.Decode(&rest))
	servers, _ := rest[serversKey].(map[string]any)
	_, hasOurs = servers["s"]
	if delete(servers, "s"); len(servers) == 0 {
		delete(rest, serversKey)
	}
	return rest, hasOurs
}

func wantOnlyOurEntryChanged(t *testing.T, before string) {
	d, err := parse([]byte(before))
	must(t, err)
	added, err := d.edit(func(draft *textEdit) { putEntry(draft, "s", entry("a", `C:\home "x"`)) })
	must(t, err)
	d, err = parse(added)
	must(t, err)
	dropped, err := d.edit(func(draft *textEdit) { draft.put([]string{serversKey, "s"}, nil) })
	must(t, err)
	want, _ := meaning(t, before)
	for text, wantOurs := range map[string]bool{string(added): true, string(dropped): false} {
		if got, hasOurs := meaning(t, text); hasOurs != wantOurs || !cmp.Equal(want, got) {
			t.Errorf("%q became %q", before, text)
		}
		if json.Valid([]byte(before)) && !json.Valid([]byte(text)) {
			t.Errorf("no longer plain JSON: %q", text)
		}
	}
	rest := before
	for _, b := range added {
		if rest != "" && rest[0] == b {
			rest = rest[1:]
		}
	}
	if rest != "" {
		t.Errorf("adding took something out of %q: %q", before, added)
	}
}

func TestRealConfigsChangeOnlyInOurEntry(t *testing.T) {
	paths, _ := filepath.Glob(peers.SharedData("configs/*.json"))
	if len(paths) == 0 {
		t.Skip("the sample configurations are not here")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			content, err := os.ReadFile(path)
			must(t, err)
			wantOnlyOurEntryChanged(t, string(content))
			w := saved(t, string(content))
			must(t, w.add())
			must(t, w.drop())
			if d, _ := parse(content); len(members(d.servers)) > 0 {
				w.want(string(content))
			}
		})
	}
}

func FuzzEdit(f *testing.F) {
	for _, seed := range []string{`{}`, `{"a":1,}`, "{//\n}", `{"mcpServers":{"x":{}/**/}}`, "{\"mcpServers\":{\"x\":1//\r \n,\n}}", "{//\r\n}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := parse([]byte(text)); err == nil && string(d.text) == text && member(d.servers, "s") == nil {
			wantOnlyOurEntryChanged(t, text)
		}
	})
}
