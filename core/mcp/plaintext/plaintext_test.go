package plaintext_test

import (
	"testing"

	"github.com/toolgate/toolgate/core/mcp/plaintext"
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
