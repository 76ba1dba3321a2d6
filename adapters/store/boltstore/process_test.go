//go:build unix

package boltstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/toolgate/toolgate/fixtures/peers/child"
	"github.com/toolgate/toolgate/ports"
	"github.com/toolgate/toolgate/ports/porttest"
)

func TestMain(m *testing.M) {
	ctx := context.Background()
	hang := func(ports.Tx) error {
		fmt.Println("holding")
		time.Sleep(time.Hour)
		return nil
	}
	child.Main(m, child.Roles{
		"count": func(args []string) error {
			fmt.Println(0)
			times, _ := strconv.Atoi(args[1])
			for range times {
				n, err := porttest.Increment(ctx, New(args[0]))
				if err != nil {
					return err
				}
				fmt.Println(n)
			}
			return nil
		},
		"hold": func(args []string) error {
			s := New(args[0])
			if _, err := s.Lock(ctx, "named"); err != nil {
				return err
			}
			return s.Update(ctx, hang)
		},
		"fill": func(args []string) error {
			_, err := child.FillDisk(10_000)
			fmt.Println(New(args[0]).Update(ctx, func(tx ports.Tx) error { return tx.Put("t", "big", make([]byte, 1<<20)) }))
			return err
		},
	})
}

func wantNext(t *testing.T, s *Store, least, most int) int {
	t.Helper()
	n, err := porttest.Increment(t.Context(), s)
	if err != nil || n < least || n > most {
		t.Fatalf("counted %d, %v; want %d to %d", n, err, least, most)
	}
	return n
}

func TestRacingProcessesLoseNoUpdate(t *testing.T) {
	s := fresh(t)
	var writers []*child.Process
	for range 8 {
		writers = append(writers, child.Start(t, "count", s.path, "15"))
	}
	for _, writer := range writers {
		writer.Wait()
	}
	wantNext(t, s, 121, 121)
}

func TestAKillLosesNothingAcknowledged(t *testing.T) {
	for round := range 25 {
		s := fresh(t) // so that early kills interrupt its creation
		writer := child.Start(t, "count", s.path, "1000000")
		lines := []string{writer.Line()}
		time.Sleep(time.Duration(round*round) * 20 * time.Microsecond)
		lines = append(lines, writer.Kill()...)
		acknowledged, _ := strconv.Atoi(lines[len(lines)-1])
		wantNext(t, s, acknowledged+1, acknowledged+2)
	}
}

func TestRevisionSeesEveryWriteOfAnotherProcess(t *testing.T) {
	s := filled(t)
	for round := range 10 {
		time.Sleep(time.Duration(round) * 5 * time.Millisecond) // on both sides of a clock tick
		before, _ := s.Revision()
		child.Start(t, "count", s.path, "1").Wait()
		if after, err := s.Revision(); after == before || err != nil {
			t.Fatalf("still revision %d, %v", after, err)
		}
	}
}

func TestAStuckHolderTimesOutAndADeadOneReleases(t *testing.T) {
	s := filled(t)
	holder := child.Start(t, "hold", s.path)
	holder.Line()
	s.lockTimeout = 20 * time.Millisecond
	if err := s.View(t.Context(), readAll); !errors.Is(err, errBusy) {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), s.lockTimeout)
	defer cancel()
	if _, err := s.Lock(ctx, "named"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	holder.Kill()
	s.lockTimeout = lockTimeout
	wantNext(t, s, 2, 2)
	unlock, err := s.Lock(t.Context(), "named")
	must(t, err)
	unlock()
}

func TestAFullDiskIsAnErrorAndHarmless(t *testing.T) {
	for next, s := range []*Store{fresh(t), filled(t)} {
		if got := child.Start(t, "fill", s.path).Line(); !strings.Contains(got, syscall.EFBIG.Error()) {
			t.Errorf("got %s", got)
		}
		wantNext(t, s, next+1, next+1)
	}
}
