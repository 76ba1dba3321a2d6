package stdio

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAChildIsKept16MiBOfInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := input{size: 16<<20 - 1, drained: make(chan struct{})}
		began := time.Now()
		if err := stuck.send(nil); err != nil || time.Since(began) != 0 {
			t.Errorf("with room for a line: %v after %v", err, time.Since(began))
		}
		if err := stuck.send(nil); !errors.Is(err, errNotReading) || time.Since(began) != 10*time.Second {
			t.Errorf("without: %v after %v", err, time.Since(began))
		}
	})
}
