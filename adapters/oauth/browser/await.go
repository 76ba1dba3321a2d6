package browser

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
)

// Await completes a server's pending sign-in with the address that a browser brings
// or, unless pasted is nil, with one of its lines. A line that does not fit goes to reject.
func (l *Listener) Await(ctx context.Context, keeper *signin.Connector, id server.ID, ticket string, pasted io.Reader, reject func(error)) (signin.Result, error) {
	// taken says that the address was used up, so that Await reports how it went.
	complete := func(address secret.Text) (taken bool, err error) {
		_, err = keeper.Complete(ctx, address, func(answered server.ID) error {
			if taken = answered == id; !taken {
				return errors.New("that address answers the sign-in of another server: give it to `toolgate connect --complete`")
			}
			return nil
		})
		return taken, err
	}
	waiting, stop := context.WithCancel(ctx)
	var takers sync.WaitGroup
	defer takers.Wait()
	defer stop()
	takers.Go(func() {
		l.serve(waiting, func(address secret.Text) error {
			_, err := complete(address)
			return err
		})
	})
	if pasted != nil {
		takers.Go(func() {
			forEachLine(waiting, pasted, func(line string) {
				if taken, err := complete(secret.New(line)); !taken {
					reject(err)
				}
			})
		})
	}
	return keeper.Await(ctx, ticket)
}

// forEachLine skips blank lines and returns when ctx ends, though a read cannot
// be interrupted: that is left to the end of the process.
func forEachLine(ctx context.Context, r io.Reader, use func(string)) {
	lines := make(chan string)
	go func() {
		for scanner := bufio.NewScanner(r); scanner.Scan(); {
			select {
			case lines <- strings.TrimSpace(scanner.Text()):
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		select {
		case line := <-lines:
			if line != "" {
				use(line)
			}
		case <-ctx.Done():
			return
		}
	}
}
