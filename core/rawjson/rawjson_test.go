package rawjson_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/rawjson"
)

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestParseRefusesWhatParsersReadDifferently(t *testing.T) {
	for name, c := range map[string]struct{ text, fault string }{
		"padded value":            {text: " \r\n{\"a\":1}\t\n"},
		"same key in two objects": {text: `{"a":{"a":1},"b":{"a":2}}`},
		"lone surrogate":          {text: `"\ud83d"`},
		"huge number":             {text: `1e999999`},
		"depth at the limit":      {text: nested(rawjson.MaxDepth)},
		"one level deeper":        {nested(rawjson.MaxDepth + 1), "deeper than 10000"},
		"duplicate":               {`{"hunter2":1,"hunter2":2}`, "duplicate key"},
		"duplicate by an escape":  {`{"a":1,"\u0061":2}`, "duplicate key"},
		"duplicate by a pair":     {`{"😀":1,"\ud83d\ude00":2}`, "duplicate key"},
		"duplicate by surrogates": {`{"\ud800":1,"\ud801":2}`, "duplicate key"},
		"duplicate deep down":     {`[{"x":[{"a":1,"a":1}]}]`, "duplicate key"},
		"second value":            {`{} {}`, "data follows"},
		"NUL behind the value":    {"{}\x00", "data follows"},
		"not UTF-8":               {"\"\xff\"", "not UTF-8"},
		"raw line break":          {"\"hunter2\n\"", "invalid JSON"},
		"trailing comma":          {`[1,]`, "invalid JSON"},
		"cut off":                 {`{"a":`, "ends early"},
		"empty":                   {``, "ends early"},
	} {
		v, err := rawjson.Parse([]byte(c.text))
		switch {
		case c.fault == "" && (err != nil || string(v) != strings.TrimSpace(c.text)):
			t.Errorf("%s: got %.40s, %v", name, v, err)
		case c.fault != "" && (v != nil || err == nil || !strings.Contains(err.Error(), c.fault) || strings.Contains(err.Error(), "hunter2")):
			t.Errorf("%s: got %.40s, %v; want %q and nothing quoted", name, v, err, c.fault)
		}
	}
}

func TestCheckUnambiguousFindsKeysThatDifferOnlyInCase(t *testing.T) {
	for key, refused := range map[string]bool{
		"name": false, `\u006eame`: false, "names": false, "näme": false, "": false,
		"Name": true, `\u004eAME`: true, "tas\u212a": true, "ta\u017fk": true, "\u017fize": true, "\u0131d": true, "\u0130d": true,
	} {
		if err := rawjson.Value(`{"`+key+`":1}`).Object().CheckUnambiguous("name", "task", "size", "id"); (err != nil) != refused {
			t.Errorf("%q: got %v", key, err)
		}
	}
}

func TestEditsKeepTheOtherBytesAndTheOriginal(t *testing.T) {
	const kept = `"n":9007199254740993,"\u0073":"\u00e9\/<\ud83d","f":[1.0, 1E400,-0]`
	o := rawjson.Value(`{"first":1,` + kept + `,"last":2}`).Object()
	added, other := o.With("x", rawjson.Int(1)), o.With("y", rawjson.Int(2))
	got := []string{
		string(added.Value()), string(other.Value()),
		string(o.With("first", rawjson.String("a\"\xff")).With("last", nil).Value()),
		string(o.Without("first", "last").Value()), string(o.Value()),
	}
	want := []string{
		`{"first":1,` + kept + `,"last":2,"x":1}`, `{"first":1,` + kept + `,"last":2,"y":2}`,
		`{"first":"a\"` + "\ufffd" + `",` + kept + `}`, `{` + kept + `}`, `{"first":1,` + kept + `,"last":2}`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if got := string(rawjson.Encode([]rawjson.Value{o.Get("n"), o.Get("s"), o.Get("f"), nil})); got != `[9007199254740993,"\u00e9\/<\ud83d",[1.0,1E400,-0],null]` {
		t.Errorf("Encode wrote %s", got)
	}
}

func TestAValueOfTheWrongKindIsAbsent(t *testing.T) {
	v := rawjson.Value(`{"a":{"b":"\u0063"},"half":"\ud83d","list":[1, "x"],"real":1.5}`)
	_, halfIsText := v.Get("half").Text()
	_, realIsInt := v.Get("real").Int()
	if !v.Get("a", "b").Is("c") || v.Get("list", "b") != nil || v.Get("a").Elements() != nil || halfIsText || realIsInt {
		t.Error("a value was misread")
	}
	if got := string(rawjson.Array(v.Get("list").Elements()...)); got != `[1,"x"]` {
		t.Errorf("the elements are %s", got)
	}
}

func TestSplitStopsAtItsLimitAndReportsInvalidSyntax(t *testing.T) {
	for text, want := range map[string]int{`[]`: 0, `[{"a":1,"a":2}]`: 1, `[1,2,3,broken`: 2, `[1,broken]`: -1, `[1] 2`: -1, `[1`: -1} {
		if got, err := rawjson.Split([]byte(text), 2); (err != nil) != (want < 0) || len(got) != max(want, 0) {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
}

func FuzzAnAcceptedObjectReadsTheSameToEncodingJSON(f *testing.F) {
	for _, seed := range []string{`{"a" : [1, {"b":null}] , "\u0062":"\ud83d"}`, `{"a":1,"a":2}`, `{"\ud800":-0}`, ` [1e9] `, `{}x`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		before := bytes.Clone(text)
		v, err := rawjson.Parse(text)
		if !bytes.Equal(before, text) {
			t.Fatal("Parse changed its input")
		}
		if err == nil && !json.Valid(text) {
			t.Fatal("accepted, but not valid")
		}
		if !v.IsObject() {
			return
		}
		for _, form := range [][]byte{text, v.Object().Value()} {
			var theirs map[string]json.RawMessage
			if err := json.Unmarshal(form, &theirs); err != nil || len(theirs) != len(v.Object()) {
				t.Fatalf("%s: they read %d members, %v", form, len(theirs), err)
			}
			for _, m := range v.Object() {
				if !bytes.Equal(theirs[m.Name()], m.Value) {
					t.Fatalf("%q is %s to us and %s to them", m.Name(), m.Value, theirs[m.Name()])
				}
			}
		}
	})
}
