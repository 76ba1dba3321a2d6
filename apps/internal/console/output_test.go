package console_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/apps/internal/console"
)

func TestTextWriterGivesTheSameTextWhereverItsInputIsSplit(t *testing.T) {
	const text, want = "größe 🙂\r\n\x1b[2J\r", "größe 🙂\n\\u001b[2J\\u000d"
	for at := range len(text) {
		var got strings.Builder
		stream := console.NewTextWriter(&got)
		_, _ = stream.Write([]byte(text[:at]))
		_, _ = stream.Write([]byte(text[at:]))
		if err := stream.Close(); err != nil || got.String() != want {
			t.Errorf("cut at %d: %q, %v", at, &got, err)
		}
	}
}
