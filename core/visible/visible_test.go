package visible_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/visible"
)

func TestTextShowsWhatWouldBeHidden(t *testing.T) {
	for text, want := range map[string]string{
		"plain, é, 日本 and 😀":    "plain, é, 日本 and 😀",
		"\x1b[2J\r\n\x7f\u009b": `\u001b[2J\u000d\u000a\u007f\u009b`,
		"\u202egpj.exe\u2066":   `\u202egpj.exe\u2066`,
		"a\u200b\u00ad\ufeffb":  `a\u200b\u00ad\ufeffb`,
		"\u00a0\u2028\u3164":    `\u00a0\u2028\u3164`,
		"\u2800\ufe0f\u034f":    `\u2800\ufe0f\u034f`,
		"\U000e0041\U000e0100":  `\udb40\udc41\udb40\udd00`,
	} {
		if diff := cmp.Diff(want, visible.Text(text)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestJSONIsIndentedAndOtherwiseAsWritten(t *testing.T) {
	got := visible.JSON(rawjson.Value("{\"z\":9007199254740993,\r\n\"a\" : [ {}, [ ], \"\\\\\", \"\\\"{ ,\\ud800\u202e\" ]}"))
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
	if got := len(visible.JSON(rawjson.Value(text))); got > len(text)+500 {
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
		shown, err := rawjson.Parse([]byte(visible.JSON(value)))
		if err != nil || string(shown.Canonical()) != string(value.Canonical()) {
			t.Errorf("%s is shown as %s: %v", value, shown, err)
		}
	})
}
