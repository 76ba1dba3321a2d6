package boltstore

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/toolgate/toolgate/ports"
)

func TestAScanBackCrossesPagesThatItsTransactionEmptied(t *testing.T) {
	const records = 600
	for _, kept := range []int{0, 100} { // at each end
		s := New(filepath.Join(t.TempDir(), "toolgate.db"))
		err := s.Update(t.Context(), func(tx ports.Tx) (err error) {
			for i := range records {
				err = errors.Join(err, tx.Put("t", fmt.Sprintf("%04d", i), make([]byte, 100)))
			}
			return err
		})
		seen := 0
		err = errors.Join(err, s.Update(t.Context(), func(tx ports.Tx) (err error) {
			for i := kept; i < records-kept; i++ {
				err = errors.Join(err, tx.Delete("t", fmt.Sprintf("%04d", i)))
			}
			for range tx.ScanBack("t", "", "") {
				seen++
			}
			return err
		}))
		if err != nil || seen != 2*kept {
			t.Errorf("saw %d of %d records, %v", seen, 2*kept, err)
		}
	}
}
