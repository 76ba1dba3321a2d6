package boltstore

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/toolgate/toolgate/ports"
	"github.com/toolgate/toolgate/ports/porttest"
)

func BenchmarkAWriteBesideRecords(b *testing.B) {
	for _, records := range []int{100, 100_000} {
		b.Run(fmt.Sprint(records), func(b *testing.B) {
			s := New(filepath.Join(b.TempDir(), "toolgate.db"))
			err := s.Update(b.Context(), func(tx ports.Tx) (err error) {
				for i := 0; i < records && err == nil; i++ {
					err = tx.Put("t", fmt.Sprintf("%09d", i), make([]byte, 500))
				}
				return err
			})
			for b.Loop() {
				if err != nil {
					b.Fatal(err)
				}
				_, err = porttest.Increment(b.Context(), s)
			}
		})
	}
}
