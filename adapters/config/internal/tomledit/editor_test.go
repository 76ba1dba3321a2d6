package tomledit

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/configtext"
)

func update(t *testing.T, text string, path []string, value rawjson.Value) string {
	t.Helper()
	document, err := configtext.TOML([]byte(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	e := NewEditor(text)
	e.Update(Change{path, document.Get(path...), value})
	return e.Text()
}

func TestUpdateTouchesOnlyWhatChanges(t *testing.T) {
	for name, c := range map[string]struct{ before, path, value, after string }{
		"a value":                {"[t]\n  'a'  =  1 # why\nb = 2\n", "t.a", `"x"`, "[t]\n  'a'  =  \"x\" # why\nb = 2\n"},
		"a value in braces":      {"t = {a=1,b=2}", "t.a", `[3,true]`, "t = {a=[3, true],b=2}"},
		"a value with a comment": {"[t]\n  a = [\n 1, # one\n]\n", "t.a", `[]`, "[t]\n  # one\n  a = []\n"},
		"a new key":              {"[t]\n  a = 1\n\n# about u\n[u]\n", "t.b c", `2`, "[t]\n  a = 1\n  \"b c\" = 2\n\n# about u\n[u]\n"},
		"a new dotted key":       {"t.a = 1 # why\nu.a = 1\n", "t.b", `2`, "t.a = 1 # why\nt.b = 2\nu.a = 1\n"},
		"a new key in braces":    {"t = { a = 1 }\n", "t.u.b", `2`, "t = { a = 1, u.b = 2 }\n"},
		"a new table":            {"a = 1", "t.u.b", `{"c":"\u007f\/"}`, "a = 1\n\n[t.u.b]\nc = \"\\u007f/\"\n"},
		"a first table":          {"", "t.a", `1`, "[t]\na = 1\n"},
		"one key of a table":     {"[t]\na = 1\nb = 2 # why\n", "t", `{"a":1,"b":3}`, "[t]\na = 1\nb = 3 # why\n"},
		"a removed table":        {"a = 1\n\n[t]\nb = 2 # why\n\n[t.u]\nc = 3\n", "t", ``, "a = 1\n# why\n"},
		"a removed key":          {"t = { a = [ # why\n], b = 2 }\n", "t.a", ``, "# why\nt = { b = 2 }\n"},
	} {
		for _, newline := range []string{"\n", "\r\n"} {
			before, want := strings.ReplaceAll(c.before, "\n", newline), c.after
			if before != c.before {
				want = strings.ReplaceAll(want, "\n", newline)
			}
			var value rawjson.Value
			if c.value != "" {
				value = rawjson.Value(c.value)
			}
			if diff := cmp.Diff(want, update(t, before, strings.Split(c.path, "."), value)); diff != "" {
				t.Errorf("%s (-want +got):\n%s", name, diff)
			}
		}
	}
}

func TestAppendFollowsTheListsLayout(t *testing.T) {
	for before, after := range map[string]string{
		"l = [{ a = 1 }]\n":                 "l = [{ a = 1 }, { a = 2 }]\n",
		"l = [\n    { a = 1 } # why\n]\n":   "l = [\n    { a = 1 }, # why\n    { a = 2 },\n]\n",
		"l = [\n]\n":                        "l = [\n  { a = 2 },\n]\n",
		"[[l]]\na = 1\n":                    "[[l]]\na = 1\n\n[[l]]\na = 2\n",
		"# nothing yet\n\n# about t\n[t]\n": "# nothing yet\nl = [{ a = 2 }]\n\n# about t\n[t]\n",
	} {
		e := NewEditor(before)
		if e.Append([]string{"l"}, rawjson.Value(`{"a":2}`)); e.Text() != after {
			t.Errorf("got %q, want %q", e.Text(), after)
		}
	}
}

func TestRandomUpdatesGiveTheValueAndKeepEveryComment(t *testing.T) {
	layouts := []string{
		"# 1\n[t] # 2\na = 1 # 3\n# 4\nb = [\n  'x', # 5\n]\n\n[t.c]\na = '''\n# text\n'''\n\n# 6\n[u]\nz = 1",
		"t.a = 1 # 1\nu.z = 1\nt.c.a = [ # 2\n]\nt.c.b = 2\n",
		"t = { c.a = [ # 1\n], a = 1, c.b = [ # 2\n] } # 3\nu = { z = 1 }\n",
		"[t.c.a]\nb = 1 # 1\n[u]\nz = 1\n[[t.b]] # 2\na = 1\n[[t.b]]\n",
	}
	random := rand.New(rand.NewPCG(1, 2))
	var table func(depth int) rawjson.Value
	table = func(depth int) rawjson.Value {
		var object rawjson.Object
		for _, key := range []string{"a", "b", "c", "d.e"} {
			values := []rawjson.Value{nil, rawjson.Int(1), rawjson.String("\"#\n"), rawjson.Value(`["x"]`)}
			if depth > 0 {
				values = append(values, table(depth-1), table(depth-1))
			}
			object = object.With(key, values[random.IntN(len(values))])
		}
		return object.Value()
	}
	comments := func(text string) (all []string) {
		for _, span := range configtext.Outline(text).Comments {
			all = append(all, text[span.Start:span.End])
		}
		return slices.Sorted(slices.Values(all))
	}
	for _, layout := range slices.Repeat(layouts, 50) {
		text := layout
		for range 3 {
			before, value := text, table(2)
			text = update(t, before, []string{"t"}, value)
			got, err := configtext.TOML([]byte(text))
			want := rawjson.Object{}.With("t", value).With("u", rawjson.Value(`{"z":1}`)).Value()
			if err != nil || !bytes.Equal(got.Canonical(), want.Canonical()) || Parse(text).Duplicate != nil || !cmp.Equal(comments(text), comments(layout)) {
				t.Fatalf("setting t to %s in\n%s\ngave %v\n%s", value, before, err, text)
			}
		}
	}
}

// FuzzParse checks that Parse ends on any text, and that it finds every top-level key and item that the library does.
func FuzzParse(f *testing.F) {
	f.Add("a.'b' = [1, \"\"\"x\"\"\"\", {c = 1979-05-27 07:32:00}] # ]\n[[d]]\n[d.e]\n[[ d ]]\nf = ['', [2]]")
	f.Fuzz(func(t *testing.T, text string) {
		o := Parse(text)
		var values map[string]any
		if _, err := toml.Decode(text, &values); err != nil || o.TooDeep > 0 || o.Duplicate != nil {
			return
		}
		if len(o.Root.Keys) < len(values) {
			t.Fatalf("found %d keys of %v", len(o.Root.Keys), values)
		}
		for key, n := range o.Root.Keys {
			if list, ok := values[key].([]any); ok && len(list) != len(n.Items) {
				t.Fatalf("found %d items of %v", len(n.Items), list)
			}
		}
	})
}
