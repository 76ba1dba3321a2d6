package gateway

import (
	"testing"

	"github.com/toolgate/toolgate/core/server"
)

func TestTheStatusKeepsTheLineThatSaysWhyAServerCrashed(t *testing.T) {
	for output, want := range map[string]string{
		"Banner 1.0\nError: bad key\n\nNode.js v22.1.0":  "Error: bad key",
		"Traceback:\n  File \"s.py\"\nKeyError: 'TOKEN'": "KeyError: 'TOKEN'",
		"Banner 1.0\nno licence":                         "no licence",
	} {
		if got := withReasonOnly("it exited" + server.QuotedOutput + output); got != "it exited: "+want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
