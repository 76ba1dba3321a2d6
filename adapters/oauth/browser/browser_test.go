package browser

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/store/secret"
)

func serve(t *testing.T, o Options, complete func(secret.Text) error) (*Listener, context.CancelFunc) {
	t.Helper()
	l, err := Listen(o)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan struct{})
	go func() { l.serve(ctx, complete); close(served) }()
	t.Cleanup(func() { <-served })
	return l, stop
}

func visit(t *testing.T, address string) (status int, location, page string) {
	t.Helper()
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Get(address)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, response.Header.Get("Location"), string(body)
}

func TestACallbacksErrorIsShownEscapedWithItsRemedy(t *testing.T) {
	l, _ := serve(t, Options{Wording: commandline.WordRemedy}, func(address secret.Text) error {
		return fmt.Errorf("<script>%s: %w", address.Reveal(), errOtherSignIn)
	})
	if status, _, page := visit(t, l.Redirect()+"?state=s"); status != 400 || !strings.Contains(page, "&lt;script&gt;"+l.Redirect()+"?state=s") {
		t.Errorf("%d: %s", status, page)
	} else if !strings.Contains(page, "`toolgate connect --complete`") {
		t.Errorf("the page has no command: %s", page)
	}
	if status, _, _ := visit(t, l.origin+"/favicon.ico"); status != 404 {
		t.Errorf("another path gives %d", status)
	}
}

func TestTheLastPageIsSentEvenIfTheWaitEndsFirst(t *testing.T) {
	stops := make(chan context.CancelFunc, 1)
	l, stop := serve(t, Options{Path: "/cb", Next: "https://app.test/done"}, func(secret.Text) error { (<-stops)(); return nil })
	stops <- stop
	if status, location, _ := visit(t, l.origin+"/cb?code=c"); status != 303 || location != "https://app.test/done" {
		t.Errorf("%d to %q", status, location)
	}
}

func TestATakenPortIsAnErrorOnlyIfItWasAskedFor(t *testing.T) {
	first, _ := serve(t, Options{}, nil)
	if second, _ := serve(t, Options{}, nil); second.Redirect() == first.Redirect() {
		t.Error("two listeners share a port")
	}
	taken, _ := first.socket.Addr().(*net.TCPAddr)
	if _, err := Listen(Options{Port: taken.Port}); err == nil {
		t.Error("a taken port was accepted")
	}
}

func TestAServersPathStaysOffTheBrowsersCommandLine(t *testing.T) {
	l, _ := serve(t, Options{}, nil)
	plain := "https://as.test/authorize?resource=" + url.QueryEscape("https://mcp.test/v1/mcp")
	if got := l.LoggableURL(plain); got != plain {
		t.Errorf("an address that tells nothing became %s", got)
	}
	for _, param := range []string{"resource", "audience"} {
		keyed := "https://as.test/authorize?" + param + "=" + url.QueryEscape("https://mcp.test/s/the-key/mcp")
		shortURL := l.LoggableURL(keyed)
		if l.LoggableURL(keyed) == shortURL {
			t.Error("the log and the browser share one address")
		}
		if _, location, _ := visit(t, shortURL); location != keyed || strings.Contains(shortURL, "the-key") {
			t.Errorf("%s leads to %q", shortURL, location)
		}
		if _, location, _ := visit(t, shortURL); location != "" {
			t.Error("the one-use address worked twice")
		}
	}
}

func TestTheAddressIsOneArgumentWhateverItHolds(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the list separator differs")
	}
	spaced := filepath.Join(t.TempDir(), "my browser")
	if err := os.WriteFile(spaced, nil, 0o700); err != nil {
		t.Fatal(err)
	}
	const address = "https://as.test/?a=$(id);b=%s&c"
	for setting, want := range map[string][][]string{
		"surf":                     {{"surf", address}},
		"surf --new :w3m --url=%s": {{"surf", "--new", address}, {"w3m", "--url=" + address}},
		spaced:                     {{spaced, address}},
	} {
		if diff := cmp.Diff(want, commands(setting, address)); diff != "" {
			t.Errorf("%s:\n%s", setting, diff)
		}
	}
}

func TestOnlyWebAddressesAreOpened(t *testing.T) {
	t.Setenv("BROWSER", filepath.Join(t.TempDir(), "absent"))
	for _, address := range []string{"file:///x", "--flag", "http://as.test/", "https://as.test/a b"} {
		if err := Open(address); err == nil || !strings.Contains(err.Error(), "the address to open") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestAListenerSaysWhetherItGotTheDefaultPort(t *testing.T) {
	for range 2 { // The second time, the default port is certainly taken.
		l, _ := serve(t, Options{}, nil)
		if usual := strings.Contains(l.Redirect(), ":18890/"); l.Displaced == usual {
			t.Errorf("at %s, Displaced is %t", l.Redirect(), l.Displaced)
		}
	}
}
