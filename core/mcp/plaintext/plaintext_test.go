package plaintext_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/rawjson"
)

func TestOthersTextStaysText(t *testing.T) {
	for text, want := range map[string]string{
		"Zürich":                    "Zürich",
		"\x1b[2J\u009b\a":           `\u001b[2J\u009b\u0007`,
		"over\rwrite\nnext":         `over\u000dwrite\u000anext`,
		"txt.\u202eexe":             `txt.\u202eexe`,
		"a\u200b\u3164\u2800\ufe0f": `a\u200b\u3164\u2800\ufe0f`,
		"\U000e0041":                `\udb40\udc41`,
		"\x9b":                      "\ufffd",
	} {
		if got := plaintext.Line(text); got != want {
			t.Errorf("Line(%q) = %q, want %q", text, got, want)
		}
	}
	if got, want := plaintext.Lines("a\r\n\tb\rc"), "a\n\tb\\u000dc"; got != want {
		t.Errorf("Lines gave %q, want %q", got, want)
	}
}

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
