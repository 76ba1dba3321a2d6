package safehttp

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func batchingPipe(enabled bool) (ours *batchingConn, theirs net.Conn) {
	conn, theirs := net.Pipe()
	ours = &batchingConn{Conn: conn, enabled: new(atomic.Bool)}
	ours.enabled.Store(enabled)
	return ours, theirs
}

func TestBatchedWritesArriveWholeAndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := batchingPipe(true)
		sent := make([]byte, 1<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		go func() {
			defer ours.Close()
			random := rand.New(rand.NewPCG(1, 2))
			for rest := sent; len(rest) > 0; {
				ours.enabled.Store(random.IntN(8) > 0)
				size := min(len(rest), []int{0, 1, 100, maxBatch / 2, maxBatch, maxBatch + 1}[random.IntN(6)])
				if n, err := ours.Write(rest[:size]); n != size || err != nil {
					t.Errorf("wrote %d of %d bytes: %v", n, size, err)
				}
				rest = rest[size:]
			}
		}()
		if got, err := io.ReadAll(theirs); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("%d of %d bytes arrived, or they differ: %v", len(got), len(sent), err)
		}
	})
}

func TestSmallWritesShareOneWrite(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	ours, theirs := batchingPipe(true)
	defer ours.Close()
	const pairs = 100
	go func() {
		for range pairs {
			_, _ = ours.Write([]byte("head"))
			_, _ = ours.Write([]byte("body"))
		}
	}()
	reads := 0
	for left := pairs * len("headbody"); left > 0; reads++ {
		n, err := theirs.Read(make([]byte, left))
		if err != nil {
			t.Fatal(err)
		}
		left -= n
	}
	if reads > pairs {
		t.Errorf("%d pairs of writes took %d writes", pairs, reads)
	}
}

func TestAFailedBatchClosesTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := batchingPipe(true)
		theirs.Close()
		if _, err := ours.Write([]byte("lost")); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		_, writeErr := ours.Write([]byte("later"))
		_, readErr := ours.Read(make([]byte, 1)) // It would be io.EOF if our end were open.
		if !errors.Is(writeErr, io.ErrClosedPipe) || !errors.Is(readErr, io.ErrClosedPipe) {
			t.Errorf("a write gave %v and a read %v", writeErr, readErr)
		}
	})
}

func TestAWriteThatIsNotBatchedReportsItsOwnFailure(t *testing.T) {
	ours, theirs := batchingPipe(false)
	theirs.Close()
	if n, err := ours.Write([]byte("request")); n != 0 || err == nil {
		t.Errorf("got %d, %v", n, err)
	}
}

func TestClosingDoesNotWaitForAPeerThatHasStoppedReading(t *testing.T) {
	ours, theirs := batchingPipe(true)
	defer theirs.Close()
	_, _ = ours.Write([]byte("unread"))
	ours.Close()
	if _, err := ours.Write([]byte("later")); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a write after closing gave %v", err)
	}
}
