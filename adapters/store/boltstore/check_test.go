package boltstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/ports"
)

func overwrite(tx ports.Tx) error { return tx.Put("t", "key1", []byte("new")) }

func content(t *testing.T, s *Store) []byte {
	t.Helper()
	content, err := os.ReadFile(s.path)
	must(t, err)
	return content
}

func wantRefused(t *testing.T, s *Store, reason string) {
	t.Helper()
	before := content(t, s)
	for _, err := range []error{s.View(t.Context(), readAll), s.Update(t.Context(), overwrite)} {
		if err == nil || !strings.Contains(err.Error(), reason) || !strings.Contains(err.Error(), s.path) {
			t.Errorf("got %v, want the path and %q", err, reason)
		}
	}
	if !bytes.Equal(before, content(t, s)) {
		t.Error("the file was changed")
	}
}

func TestAnotherFormatIsRefusedAndLeftAlone(t *testing.T) {
	for version, reason := range map[string]string{"2": "upgrade Toolgate", "": "no format version"} {
		s := filled(t)
		must(t, s.Update(t.Context(), func(tx ports.Tx) error { return tx.Put(formatTable, formatKey, []byte(version)) }))
		wantRefused(t, s, reason)
	}
}

func TestADamagedFileIsRefusedAndLeftAlone(t *testing.T) {
	s, page := filled(t), os.Getpagesize()
	good := content(t, s)
	blank := func(from, to int) []byte { return slices.Concat(good[:from], make([]byte, to-from), good[to:]) }
	for name, c := range map[string]struct {
		content []byte
		reason  string
	}{
		"empty":           {nil, "it is empty"},
		"a few bytes":     {good[:10], "cut short"},
		"one page":        {good[:page], "cut short"},
		"five pages":      {good[:5*page], "cut short"},
		"another file":    {bytes.Repeat([]byte("text\n"), 5000), "header is wrong"},
		"no first header": {blank(0, page), "header is wrong"},
		"no other header": {blank(page, 2*page), "header is wrong"},
		"only headers":    {blank(2*page, len(good)), "restore it from a backup"},
	} {
		t.Run(name, func(t *testing.T) {
			must(t, os.WriteFile(s.path, c.content, 0o600))
			wantRefused(t, s, c.reason)
		})
	}
	must(t, os.WriteFile(s.path, good, 0o600))
	must(t, s.Update(t.Context(), overwrite))
}

func TestAPathThatIsNoFileIsRefused(t *testing.T) {
	for _, occupy := range []func(string) error{
		func(path string) error { return os.Mkdir(path, 0o700) },
		func(path string) error { return os.Symlink("unmounted/toolgate.db", path) },
	} {
		s := filled(t)
		must(t, os.Remove(s.path))
		must(t, occupy(s.path))
		if s.View(t.Context(), readAll) == nil || s.Update(t.Context(), overwrite) == nil {
			t.Error("it passed for a store")
		}
	}
}

func TestTruncationDuringAReadIsAnError(t *testing.T) {
	s := filled(t)
	err := s.View(t.Context(), func(tx ports.Tx) error {
		must(t, os.Truncate(s.path, int64(2*os.Getpagesize())))
		return readAll(tx)
	})
	if err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("got %v", err)
	}
}

// FuzzOneByte promises no crash or hang, and no write to a file that is refused.
func FuzzOneByte(f *testing.F) {
	s, page := filled(f), os.Getpagesize()
	good, err := os.ReadFile(s.path)
	must(f, err)
	for id := 2; id < 10; id++ {
		for _, at := range []int{0, kindAt, countAt + 1, overflowAt + 3, 16, 23, 24, 31} {
			f.Add(uint8(id), uint16(at), uint8(id)) // as a child, this points a page at itself
			f.Add(uint8(id), uint16(at), uint8(0x7f))
		}
	}
	f.Fuzz(func(t *testing.T, id uint8, at uint16, value uint8) {
		bad := slices.Clone(good)
		bad[(int(id)*page+int(at))%len(bad)] = value
		must(t, os.WriteFile(s.path, bad, 0o600))
		if err := s.View(t.Context(), readAll); err != nil && !strings.Contains(err.Error(), s.path) {
			t.Errorf("unclear: %v", err)
		}
		if err := s.Update(t.Context(), overwrite); err != nil && !bytes.Equal(bad, content(t, s)) {
			t.Errorf("changed despite %v", err)
		}
	})
}

func TestAHealthyStoreOfAnyShapeIsNeverCalledDamaged(t *testing.T) {
	s, random := fresh(t), rand.New(rand.NewPCG(1, 2))
	for round := range 30 {
		must(t, s.Update(t.Context(), func(tx ports.Tx) (err error) {
			for range 300 {
				// Many tables and long keys make the trees deep.
				table := []string{"t", fmt.Sprint("table", random.IntN(60))}[random.IntN(2)]
				key := fmt.Sprintf("%0200d", random.IntN(900))
				if random.IntN(20) < round {
					err = errors.Join(err, tx.Delete(table, key))
				} else {
					err = errors.Join(err, tx.Put(table, key, make([]byte, random.IntN(1<<random.IntN(15)))))
				}
			}
			return err
		}))
		must(t, s.View(t.Context(), readAll))
	}
}
