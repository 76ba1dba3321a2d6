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
	t.Run("a sealed value opens only unchanged, with its key and associated data", func(t *testing.T) {
		keys, plain, place := open(t), []byte("hunter2"), []byte("here")
		sealer := keys.NewSealer([32]byte{1})
		sealed := sealer.Seal(plain, place)
		if bytes.Contains(sealed, plain) || bytes.Equal(sealed, sealer.Seal(plain, place)) {
			t.Errorf("%q shows its content, or that it is the same as another", sealed)
		}
		if got, err := keys.NewSealer([32]byte{1}).Open(sealed, place); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("got %q, %v", got, err)
		}
		refused := func(_ []byte, err error) {
			if !errors.Is(err, ports.ErrNotAuthentic) {
				t.Errorf("got %v", err)
			}
		}
		refused(keys.NewSealer([32]byte{2}).Open(sealed, place))
		refused(sealer.Open(sealed, []byte("there")))
		for i := range sealed {
			changed := bytes.Clone(sealed)
			changed[i] ^= 1
			refused(sealer.Open(changed, place))
			refused(sealer.Open(sealed[:i], place))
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
