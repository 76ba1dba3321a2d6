package pgstore_test

import (
	"errors"
	"net"
	"testing"
	"time"

	"github.com/toolgate/toolgate/fixtures/peers/postgres"
	"github.com/toolgate/toolgate/ports"
)

func TestASilentDatabaseIsGivenUpOn(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	began := time.Now()
	err = put(t.Context(), open(t, "postgres://toolgate@"+silent.Addr().String()+"/toolgate?sslmode=disable"), "key")
	if !errors.Is(err, ports.ErrUnreachable) || time.Since(began) < 5*time.Second {
		t.Errorf("got %v after %v", err, time.Since(began))
	}
}

func TestNoLockIsTakenFor2SecondsAfterAReconnection(t *testing.T) {
	t.Parallel()
	url := postgres.Start(t).Database(t)
	s := open(t, url)
	lock := func() bool {
		unlock, err := s.Lock(t.Context(), "name")
		if err == nil {
			unlock()
		}
		return err == nil
	}
	eventually(t, "a lock", lock)
	began := time.Now()
	postgres.Query(t, url, `select pg_terminate_backend(pid, 60000) from pg_stat_activity where datname = current_database() and application_name = 'toolgate'`)
	eventually(t, "a lock after the reconnection", lock)
	if waited := time.Since(began); waited < 2*time.Second {
		t.Errorf("a lock was taken after %v", waited)
	}
}
