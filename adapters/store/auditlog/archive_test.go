package auditlog

import (
	"testing"

	"github.com/toolgate/toolgate/ports/porttest"
)

func TestTrailContract(t *testing.T) {
	porttest.AuditTrail(t, func(t *testing.T, key func() ([]byte, error)) porttest.Trail {
		l := New(newPath(t), key, Options{RotateAt: 500})
		t.Cleanup(func() { must(t, l.Close()) })
		return l
	})
}
