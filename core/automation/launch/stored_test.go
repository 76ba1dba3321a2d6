package launch

import (
	"testing"

	"github.com/toolgate/toolgate/fixtures/stored"
)

func TestTheFirstVersionsRecordsOpen(t *testing.T) {
	stored.Opens(t, runs)
	stored.Opens(t, outputs)
	stored.Opens(t, unfinished)
}
