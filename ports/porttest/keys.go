package porttest

import (
	"bytes"
	"errors"
	"io/fs"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/ports"
)

// Keys tests the promises of [ports.Keys]; open returns one with no key yet.
func Keys(t *testing.T, open func(*testing.T) ports.Keys) {
	t.Run("loading makes no key", func(t *testing.T) {
		keys := open(t)
		for range 2 {
			if _, err := keys.Load(); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("got %v", err)
			}
		}
	})
	t.Run("racing creators agree on a key of their own", func(t *testing.T) {
		keys, made := open(t), make([][][]byte, 8)
		var group sync.WaitGroup
		for i := range made {
			group.Go(func() { made[i], _ = keys.Create() })
		}
		group.Wait()
		loaded, err := keys.Load()
		must(t, err)
		other, err := open(t).Create()
		must(t, err)
		for _, key := range made {
			if len(key) != 1 || len(key[0]) != 32 || !bytes.Equal(key[0], loaded[0]) || bytes.Equal(key[0], other[0]) {
				t.Errorf("made %x, loaded %x, elsewhere %x", key, loaded, other)
			}
		}
	})
}
