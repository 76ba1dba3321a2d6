package pgstore_test

import (
	"testing"

	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/fixtures/peers/postgres"
	"github.com/toolgate/toolgate/ports/porttest"
)

// BenchmarkUpdate reads and writes one record. Updates take turns, so this is a whole fleet's rate.
func BenchmarkUpdate(b *testing.B) {
	s := pgstore.New(secret.New(postgres.Start(b, "fsync=on").Database(b)), pgstore.Options{})
	defer s.Close()
	for b.Loop() {
		if _, err := porttest.Increment(b.Context(), s); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "updates/s")
}
