package install

import (
	"testing"

	"github.com/toolgate/toolgate/fixtures/stored"
)

func TestTheFirstVersionsRecordsOpen(t *testing.T) {
	stored.Opens(t, requests)
	stored.Opens(t, requestPlans)
	stored.Opens(t, sources)
	stored.Opens(t, packageLocks)
}
