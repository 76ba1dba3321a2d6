package events

import (
	"testing"

	"github.com/toolgate/toolgate/fixtures/stored"
)

func TestTheFirstVersionsRecordsOpen(t *testing.T) {
	stored.Opens(t, leaderTokens)
	stored.Opens(t, logStatsTable)
	stored.Opens(t, logEntries)
	stored.Opens(t, dedupKeys)
	stored.Opens(t, subscriptions)
	stored.Opens(t, feeds)
}
