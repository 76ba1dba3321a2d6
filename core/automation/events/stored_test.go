package events

import (
	"testing"

	"github.com/toolgate/toolgate/fixtures/stored"
)

func TestTheFirstVersionsRecordsOpen(t *testing.T) {
	stored.Opens(t, reigns)
	stored.Opens(t, ledgers)
	stored.Opens(t, entries)
	stored.Opens(t, marks)
	stored.Opens(t, subscriptions)
	stored.Opens(t, feeds)
}
