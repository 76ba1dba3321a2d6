package merge

import (
	"testing"

	"github.com/toolgate/toolgate/fixtures/stored"
)

func TestTheFirstVersionsRecordsOpen(t *testing.T) {
	stored.Opens(t, instructionsTable)
}
