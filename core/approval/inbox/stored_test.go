package inbox

import (
	"testing"

	"github.com/toolgate/toolgate/fixtures/stored"
)

func TestTheFirstVersionsRecordsOpen(t *testing.T) {
	stored.Opens(t, ledgers)
	stored.Opens(t, owners)
	stored.Opens(t, arguments)
	stored.Opens(t, webhooks)
	stored.Opens(t, unsent)
	stored.Opens(t, failures)
}
