package plaintext_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/mcp/plaintext"
)

func TestLabelledPrefixesEveryLine(t *testing.T) {
	var got strings.Builder
	_, _ = plaintext.Labelled(&got, "files").Write([]byte("starting\nready\n"))
	if want := "[files] starting\n[files] ready\n"; got.String() != want {
		t.Errorf("got %q, want %q", &got, want)
	}
}
