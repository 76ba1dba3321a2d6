package httpfail_test

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/httpfail"
)

func TestANetworkFailureIsTemporaryAndSaidInPlainWords(t *testing.T) {
	op := func(name string, err error) error {
		return &net.OpError{Op: name, Net: "tcp", Addr: &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 443}, Err: err}
	}
	refused := op("dial", os.NewSyscallError("connect", errors.New("connection refused")))
	reset := op("read", os.NewSyscallError("read", errors.New("connection reset by peer")))
	for want, err := range map[string]error{
		"it is down or cannot be reached (connection refused)":                                          refused,
		"it is down or cannot be reached (no connection was made in time)":                              op("dial", os.ErrDeadlineExceeded),
		"the proxy in HTTPS_PROXY cannot be used: it is down or cannot be reached (connection refused)": op("proxyconnect", refused),
		"ask: the connection broke (connection reset by peer)":                                          fmt.Errorf("ask: %w", reset),
		"the name a.test was not found":                                                                 &net.DNSError{Name: "a.test", Err: "no such host", IsNotFound: true},
		"the name a.test could not be looked up, so this machine may be offline":                        op("dial", &net.DNSError{Name: "a.test", Err: "server misbehaving"}),
	} {
		if got := httpfail.Explain(httpfail.Explain(err)); got.Error() != want || !errors.Is(got, err) || !httpfail.IsTemporary(got) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if untrusted := error(x509.UnknownAuthorityError{}); httpfail.Explain(untrusted).Error() != untrusted.Error() || httpfail.IsTemporary(untrusted) {
		t.Error("an untrusted certificate was taken for a network failure")
	}
}

func TestRetryAfterIsSecondsOrADate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		date := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
		for text, want := range map[string]time.Duration{
			"30": 30 * time.Second, "0.5": time.Second / 2, date(time.Minute): time.Minute, "1e400": 24 * time.Hour,
			"": 0, "-1": 0, "NaN": 0, "soon": 0, date(-time.Minute): 0,
		} {
			if got := httpfail.RetryAfter(http.Header{"Retry-After": {text}}); got != want {
				t.Errorf("%q: got %v, want %v", text, got, want)
			}
		}
	})
}
