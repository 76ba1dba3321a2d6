package browser

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
)

const (
	// defaultPort keeps the redirect URI the same from one sign-in to the next, which a client that was
	// registered by hand needs.
	defaultPort = 18890
	// pageTimeout is how long a browser has to send its request, and to read its page.
	pageTimeout = 5 * time.Second
)

// Options say where to listen. The zero Options are right for `toolgate connect`.
type Options struct {
	// Port is the port to listen on. Zero means the default port, or any free one if that is taken.
	Port int
	Bind string // the address to listen on; 127.0.0.1 if empty
	Host string // the redirect's host; 127.0.0.1 if empty
	Path string // the redirect's path; oauth.CallbackPath if both it and Host are empty
	// Next, if set, is a page to send the browser on to after a success.
	Next string
	// Wording words the remedies of an error that the browser is shown.
	Wording problem.Wording
}

// At returns the options for a redirect URI that [oauth.ParseRedirect] accepts. A port that is already
// set in o takes precedence over the URI's.
func (o Options) At(redirect *url.URL) Options {
	port, _ := strconv.Atoi(redirect.Port())
	o.Host, o.Port, o.Path = redirect.Hostname(), cmp.Or(o.Port, port), redirect.Path
	if net.ParseIP(o.Host) != nil {
		o.Bind = o.Host
	}
	return o
}

// Listener waits for a browser to come back from a provider.
type Listener struct {
	// Displaced is set if the default port was wanted but was taken.
	Displaced bool

	options   Options
	socket    net.Listener
	origin    string
	redirects sync.Map // from a one-use path of this listener to an authorization address
	// answering is read-locked by each request, so that serve can wait for the last page.
	answering sync.RWMutex
}

// Listen takes a port. The caller must then call [Listener.Await] or [Listener.Close].
func Listen(o Options) (*Listener, error) {
	const loopback = "127.0.0.1"
	if o.Host == "" {
		o.Host, o.Path = loopback, cmp.Or(o.Path, oauth.CallbackPath)
	}
	o.Bind = cmp.Or(o.Bind, loopback)
	socket, err := net.Listen("tcp", net.JoinHostPort(o.Bind, strconv.Itoa(cmp.Or(o.Port, defaultPort))))
	displaced := err != nil && o.Port == 0
	if displaced {
		socket, err = net.Listen("tcp", net.JoinHostPort(o.Bind, "0"))
	}
	if err != nil {
		return nil, fmt.Errorf("wait for the browser: %w; free that port or choose another", err)
	}
	_, port, _ := net.SplitHostPort(socket.Addr().String())
	return &Listener{Displaced: displaced, options: o, socket: socket, origin: "http://" + net.JoinHostPort(o.Host, port)}, nil
}

// Redirect is the address for the provider to send the browser to.
func (l *Listener) Redirect() string { return l.origin + l.options.Path }

// Close gives up the port.
func (l *Listener) Close() { _ = l.socket.Close() }

// LoggableURL returns an authorization address in a form that is safe for logs and command lines. If
// the address contains a server's path, which may be a credential, the result is a one-use address of
// this listener that redirects to it. Any other address is returned unchanged.
func (l *Listener) LoggableURL(address string) string {
	if !oauth.RevealsPath(address) {
		return address
	}
	path := "/start/" + oauth.Random().Reveal()
	l.redirects.Store(path, address)
	return l.origin + path
}

// serve hands each callback address to complete and shows the browser how that
// went. It returns once ctx has ended and the last page is sent.
func (l *Listener) serve(ctx context.Context, complete func(address secret.Text) error) {
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { l.answer(w, r, complete) }),
		ReadHeaderTimeout: pageTimeout,
		MaxHeaderBytes:    2 * oauth.MaxCallbackLength,
	}
	server.SetKeepAlivesEnabled(false)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(l.socket) })
	<-ctx.Done()
	// Shutdown would wait for the spare connections that browsers open.
	l.Close()
	serving.Wait()
	l.answering.Lock()
	defer l.answering.Unlock()
	_ = server.Close()
}

func (l *Listener) answer(w http.ResponseWriter, r *http.Request, complete func(secret.Text) error) {
	l.answering.RLock()
	defer l.answering.RUnlock()
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")
	switch {
	case r.Method != http.MethodGet:
		writePage(w, http.StatusMethodNotAllowed, "Method not allowed", "")
	case r.URL.Path != cmp.Or(l.options.Path, "/"):
		l.redirect(w, r.URL.Path)
	default:
		l.showResult(w, complete(secret.New("http://"+r.Host+r.URL.RequestURI())))
	}
}

func (l *Listener) redirect(w http.ResponseWriter, path string) {
	address, found := l.redirects.LoadAndDelete(path)
	if !found {
		writePage(w, http.StatusNotFound, "Not found", "To sign in, open the address that Toolgate printed. One that leads through this machine works only once.")
		return
	}
	w.Header().Set("Location", fmt.Sprint(address))
	writePage(w, http.StatusFound, "Redirecting to the provider", "")
}

func (l *Listener) showResult(w http.ResponseWriter, failure error) {
	switch {
	case failure != nil:
		writePage(w, http.StatusBadRequest, "Not signed in", problem.Describe(failure, l.options.Wording))
	case l.options.Next != "":
		w.Header().Set("Location", l.options.Next)
		writePage(w, http.StatusSeeOther, "Signed in", "")
	default:
		writePage(w, http.StatusOK, "Signed in", "You can close this tab.")
	}
}

// writePage sends a whole page before it returns.
func writePage(w http.ResponseWriter, status int, title, text string) {
	body := fmt.Sprintf(`<!doctype html><html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">
<meta name="viewport" content="width=device-width"><title>Toolgate: %s</title>
<body style="font:1.1rem/1.5 system-ui;max-width:36rem;margin:20vh auto;padding:1rem"><h1>%[1]s</h1><p>%s</p>`, title, html.EscapeString(text))
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(pageTimeout))
	w.WriteHeader(status)
	_, _ = w.Write([]byte(body))
	_ = control.Flush()
}

var errOtherSignIn = problem.New(problem.Conflict, "that address answers the sign-in of another server").With(
	problem.Do("finish that sign-in", problem.ConnectServer, "").Set("complete", ""))

// Await completes a server's pending sign-in with the callback address that the browser requests, or
// with one that is read as a line from pasted, which may be nil. It calls reject for a pasted line
// that is not this sign-in's callback.
func (l *Listener) Await(ctx context.Context, connector *signin.Connector, id server.ID, ticket string, pasted io.Reader, reject func(error)) (signin.Result, error) {
	// ours says that the address belongs to this sign-in, whose result the connector's Await then reports.
	complete := func(address secret.Text) (ours bool, err error) {
		_, err = connector.Complete(ctx, address, func(answered server.ID) error {
			if ours = answered == id; !ours {
				return errOtherSignIn
			}
			return nil
		})
		return ours, err
	}
	waiting, stop := context.WithCancel(ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	readers.Go(func() {
		l.serve(waiting, func(address secret.Text) error {
			_, err := complete(address)
			return err
		})
	})
	if pasted != nil {
		readers.Go(func() {
			forEachLine(waiting, pasted, func(line string) {
				if ours, err := complete(secret.New(line)); !ours {
					reject(err)
				}
			})
		})
	}
	return connector.Await(ctx, ticket)
}

// forEachLine calls use for each line that is not blank, until ctx ends. A read cannot be interrupted,
// so its goroutine may last until the process ends.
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
