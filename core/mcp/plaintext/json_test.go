package plaintext_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/rawjson"
)

func TestJSONIsIndentedAndOtherwiseAsWritten(t *testing.T) {
	got := plaintext.JSON(rawjson.Value("{\"z\":9007199254740993,\r\n\"a\" : [ {}, [ ], \"\\\\\", \"\\\"{ ,\\ud800\u202e\" ]}"))
	const want = `{
  "z": 9007199254740993,
  "a": [
    {},
    [],
    "\\",
    "\"{ ,\ud800\u202e"
  ]
}`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestDeepNestingDoesNotMultiplyTheSize(t *testing.T) {
	text := strings.Repeat("[", rawjson.MaxDepth) + strings.Repeat("]", rawjson.MaxDepth)
	if got := len(plaintext.JSON(rawjson.Value(text))); got > len(text)+500 {
		t.Errorf("%d bytes became %d", len(text), got)
	}
}

func FuzzJSONKeepsTheValue(f *testing.F) {
	f.Add("{\"a\u200b\":[1,\"\\\\\U000e0041\\ud83d\x7f\"]}")
	f.Fuzz(func(t *testing.T, text string) {
		value, err := rawjson.Parse([]byte(text))
		if err != nil {
			return
		}
		shown, err := rawjson.Parse([]byte(plaintext.JSON(value)))
		if err != nil || string(shown.Canonical()) != string(value.Canonical()) {
			t.Errorf("%s is shown as %s: %v", value, shown, err)
		}
	})
}
