package pause

import (
	"testing"

	"github.com/toolgate/toolgate/fixtures/stored"
)

func TestFormat1PausesOpen(t *testing.T) {
	stored.Opens(t, PausedAgents)
}
