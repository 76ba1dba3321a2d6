package browser

import (
	"cmp"
	"context"
	"fmt"
	"html"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

const (
	// usualPort keeps the redirect the same from one sign-in to the next, as a
	// client that was registered by hand needs.
	usualPort = 18890
	// pageTime is how long a browser gets to send its request, or take its page.
	pageTime = 5 * time.Second
)

// Options say where to listen. The zero Options are right for `toolgate connect`.
type Options struct {
	// Port is used or else it is an error. Zero is the usual port, or any if that is taken.
	Port int
	Bind string // the address to listen on; 127.0.0.1 if empty
	Host string // the redirect's host; 127.0.0.1 if empty
	Path string // the redirect's path; oauth.CallbackPath if both it and Host are empty
	// Next, if set, is a page to send the browser on to after a success.
	Next string
}

// At returns the options for a redirect that [oauth.ParseRedirect] accepts. A port
// that they name already wins over the redirect's.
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
	// Displaced is set if the usual port was wanted and taken.
	Displaced bool

	options   Options
	socket    net.Listener
	origin    string
	shortcuts sync.Map // a path here -> the address that it leads to
	// answering is held, shared, while a request is being answered.
	answering sync.RWMutex
}

// Listen takes a port. The caller must then call [Listener.Await] or [Listener.Close].
func Listen(o Options) (*Listener, error) {
	const loopback = "127.0.0.1"
	if o.Host == "" {
		o.Host, o.Path = loopback, cmp.Or(o.Path, oauth.CallbackPath)
	}
	o.Bind = cmp.Or(o.Bind, loopback)
	socket, err := net.Listen("tcp", net.JoinHostPort(o.Bind, strconv.Itoa(cmp.Or(o.Port, usualPort))))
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

// LoggableURL returns an authorization address in a form for logs and command lines.
// If it repeats a server's path, which may be a credential, that is a one-use
// address here that sends the browser on. Any other is returned as it is.
func (l *Listener) LoggableURL(address string) string {
	if !oauth.RevealsPath(address) {
		return address
	}
	path := "/start/" + oauth.Random().Reveal()
	l.shortcuts.Store(path, address)
	return l.origin + path
}

// serve hands each callback address to complete and shows the browser how that
// went. It returns once ctx has ended and the last page is sent.
func (l *Listener) serve(ctx context.Context, complete func(address secret.Text) error) {
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { l.answer(w, r, complete) }),
		ReadHeaderTimeout: pageTime,
		MaxHeaderBytes:    2 * oauth.MaxCallbackLength,
	}
	server.SetKeepAlivesEnabled(false)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(l.socket) })
	<-ctx.Done()
	// Not Shutdown, which waits for the spare connections that browsers open.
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
		page(w, http.StatusMethodNotAllowed, "Nothing here", "")
	case r.URL.Path != cmp.Or(l.options.Path, "/"):
		l.sendOn(w, r.URL.Path)
	default:
		l.report(w, complete(secret.New("http://"+r.Host+r.URL.RequestURI())))
	}
}

func (l *Listener) sendOn(w http.ResponseWriter, path string) {
	address, found := l.shortcuts.LoadAndDelete(path)
	if !found {
		page(w, http.StatusNotFound, "Nothing here", "To sign in, open the address that Toolgate printed. One that leads through this machine works only once.")
		return
	}
	w.Header().Set("Location", fmt.Sprint(address))
	page(w, http.StatusFound, "On to the provider", "")
}

func (l *Listener) report(w http.ResponseWriter, failure error) {
	switch {
	case failure != nil:
		page(w, http.StatusBadRequest, "Not signed in", failure.Error())
	case l.options.Next != "":
		w.Header().Set("Location", l.options.Next)
		page(w, http.StatusSeeOther, "Signed in", "")
	default:
		page(w, http.StatusOK, "Signed in", "You can close this tab.")
	}
}

// page has sent the whole answer when it returns.
func page(w http.ResponseWriter, status int, title, text string) {
	body := fmt.Sprintf(`<!doctype html><html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">
<meta name="viewport" content="width=device-width"><title>Toolgate: %s</title>
<body style="font:1.1rem/1.5 system-ui;max-width:36rem;margin:20vh auto;padding:1rem"><h1>%[1]s</h1><p>%s</p>`, title, html.EscapeString(text))
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(pageTime))
	w.WriteHeader(status)
	_, _ = w.Write([]byte(body))
	_ = control.Flush()
}
