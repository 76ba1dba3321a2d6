package placeholder

import (
	"testing"

	"github.com/toolgate/toolgate/fixtures/stored"
)

func TestTheFirstVersionsRecordsOpen(t *testing.T) {
	stored.Opens(t, values)
	stored.Opens(t, indexes)
}
