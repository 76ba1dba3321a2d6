package autopilot

import (
	"testing"

	"github.com/toolgate/toolgate/fixtures/stored"
)

func TestTheFirstVersionsRecordsOpen(t *testing.T) {
	stored.Opens(t, rules)
	stored.Opens(t, responsibilities)
	stored.Opens(t, sourceCounters)
	stored.Opens(t, waiting)
	stored.Opens(t, running)
	stored.Opens(t, items)
	stored.Opens(t, finishedIDs)
	stored.Opens(t, sequences)
	stored.Opens(t, lostItems)
	stored.Opens(t, droppedEntries)
}
