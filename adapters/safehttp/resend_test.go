package safehttp

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
)

// speakHTTP2 reads whole requests, rejects the first with refuse, and answers the rest.
func speakHTTP2(conn *tls.Conn, requests *atomic.Int32, refuse func(*http2.Framer, uint32) error) {
	if _, err := io.ReadFull(conn, make([]byte, len(http2.ClientPreface))); err != nil {
		return
	}
	framer := http2.NewFramer(conn, conn)
	for err := framer.WriteSettings(); err == nil; {
		var frame http2.Frame
		frame, err = framer.ReadFrame()
		data, ok := frame.(*http2.DataFrame)
		switch {
		case !ok || !data.StreamEnded():
		case requests.Add(1) == 1:
			err = refuse(framer, data.StreamID)
		default:
			const status200 = 0x88
			err = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: data.StreamID, BlockFragment: []byte{status200}, EndHeaders: true, EndStream: true})
		}
	}
}

func TestAPostIsRepeatedOnlyIfHTTP2SaysThatItDidNotRun(t *testing.T) {
	reset := func(code http2.ErrCode) func(*http2.Framer, uint32) error {
		return func(f *http2.Framer, stream uint32) error { return f.WriteRSTStream(stream, code) }
	}
	for name, c := range map[string]struct {
		refuse   func(*http2.Framer, uint32) error
		requests int32
		want     string
	}{
		"refused stream": {reset(http2.ErrCodeRefusedStream), 2, "body:"},
		"going away":     {func(f *http2.Framer, _ uint32) error { return f.WriteGoAway(0, http2.ErrCodeNo, nil) }, 2, "body:"},
		"protocol error": {reset(http2.ErrCodeProtocol), 1, "error:"},
		"internal error": {reset(http2.ErrCodeInternal), 1, "error:"},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			n := newNetwork(t, echo)
			n.web = httptest.NewUnstartedServer(nil)
			n.web.EnableHTTP2 = true
			n.web.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
				"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) { speakHTTP2(conn, &requests, c.refuse) },
			}
			n.web.StartTLS()
			defer n.web.Close()
			defer n.web.CloseClientConnections()
			expect(t, n.client(), "POST", secretURL, c.want)
			if got := requests.Load(); got != c.requests {
				t.Errorf("the server got %d requests, want %d", got, c.requests)
			}
		})
	}
}

// breakable is a connection whose writes can be made to fail before the first byte.
type breakable struct {
	net.Conn
	broken *atomic.Bool
}

func (c breakable) Write(p []byte) (int, error) {
	if c.broken.Swap(false) {
		return 0, io.ErrClosedPipe
	}
	return c.Conn.Write(p)
}

func TestAStaleConnectionIsReplacedOnlyIfNothingWasWritten(t *testing.T) {
	var broken atomic.Bool
	var runs sync.Map
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, repeated := runs.LoadOrStore(r.URL.Path, true); repeated {
			t.Errorf("%s ran twice", r.URL.Path)
		}
		if echo(w, r); r.URL.Path == "/drop" {
			panic(http.ErrAbortHandler)
		}
	}))
	defer web.Close()
	client := newClient(t, New(Options{Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return breakable{conn, &broken}, err
	}}), web.URL)
	expect(t, client, "POST", web.URL+"/first", "[call|")
	broken.Store(true)
	expect(t, client, "POST", web.URL+"/stale", "[call|")
	expect(t, client, "POST", web.URL+"/drop", "error:")
}
