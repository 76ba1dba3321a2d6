package boltstore

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/toolgate/toolgate/ports"
)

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
