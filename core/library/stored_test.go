package library

import (
	"testing"

	"github.com/toolgate/toolgate/fixtures/stored"
)

func TestFormat1DocumentsOpen(t *testing.T) {
	stored.Opens(t, policies)
	stored.Opens(t, skills)
	stored.Opens(t, journal)
}
