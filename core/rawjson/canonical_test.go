package rawjson_test

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/rawjson"
)

func TestCanonicalSortsMembersAndNormalisesEscapes(t *testing.T) {
	for name, test := range map[string]struct{ text, want string }{
		"members are sorted at every level": {`{"b":{"y":1,"x":[{"d":0,"c":0}]},"a":null}`, `{"a":null,"b":{"x":[{"c":0,"d":0}],"y":1}}`},
		"elements keep their order":         {`[2,1,[],{}]`, `[2,1,[],{}]`},
		"white space goes, but not in text": {"{ \"a b\" :\t[ true ,\r\n\" \" ] }", `{"a b":[true," "]}`},
		"needless escapes go":               {`"\u0041\/\u00E9\uD83D\ude00\u2028"`, "\"A/é😀\u2028\""},
		"needed escapes get one form":       {`"\u0022\u005C\u000a\n\u001F\u0008"`, `"\"\\\n\n\u001f\b"`},
		"an escaped backslash is no escape": {`"\\u0041\\/"`, `"\\u0041\\/"`},
		"names are sorted as they read":     {`{"\u0062":1,"a":2,"\u0063":3}`, `{"a":2,"b":1,"c":3}`},
		"numbers stay as written":           {`[9007199254740993,1.0,1e0,-0,1E400]`, `[9007199254740993,1.0,1e0,-0,1E400]`},
		"lone surrogates stay themselves":   {`["\uD800","\ud801","\udc00\ud800","\ud800\u0041","\ufffd"]`, "[\"\\ud800\",\"\\ud801\",\"\\udc00\\ud800\",\"\\ud800A\",\"\ufffd\"]"},
		"a pair after a lone surrogate":     {`"\ud83d\ud83d\ude00"`, `"\ud83d😀"`},
		"absent stays absent":               {``, ``},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, string(rawjson.Value(test.text).Canonical())); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestCanonicalReachesTheDeepestNesting(t *testing.T) {
	core := `"` + strings.Repeat("x", 1<<20) + `"`
	text := strings.Repeat(`{"b":0,"a":`, rawjson.MaxDepth) + core + strings.Repeat(`}`, rawjson.MaxDepth)
	want := strings.Repeat(`{"a":`, rawjson.MaxDepth) + core + strings.Repeat(`,"b":0}`, rawjson.MaxDepth)
	if string(rawjson.Value(text).Canonical()) != want {
		t.Error("the members are not sorted at every level")
	}
}

func FuzzCanonicalKeepsTheMeaningAndIsFinal(f *testing.F) {
	f.Add(`{"b":[1.5,"\u00e9\n\/"],"a":{"\ud83d\ude00":null}}`)
	f.Add(`"\ud800\\u0041"`)
	f.Fuzz(func(t *testing.T, text string) {
		value, err := rawjson.Parse([]byte(text))
		if err != nil {
			return
		}
		canonical := value.Canonical()
		if _, err := rawjson.Parse(canonical); err != nil || string(canonical.Canonical()) != string(canonical) {
			t.Fatalf("%s is not canonical: %v", canonical, err)
		}
		var before, after any
		if errBefore, errAfter := json.Unmarshal(value, &before), json.Unmarshal(canonical, &after); (errBefore == nil) != (errAfter == nil) {
			t.Fatalf("decoding gave %v before and %v after", errBefore, errAfter)
		} else if diff := cmp.Diff(before, after); errBefore == nil && diff != "" {
			t.Error(diff)
		}
	})
}
