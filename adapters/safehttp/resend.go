package safehttp

import (
	"net/http"
	"strings"
)

// maxResends limits how often a request is repeated that the server has refused without reading it.
const maxResends = 4

// sendAtMostOnce repeats a request only if the server certainly did not act on it. By itself, net/http
// gets this wrong in both directions. It repeats a POST after an HTTP/2 PROTOCOL_ERROR, although the
// request may have run, and it fails one whose pooled connection had closed before a byte was written.
func sendAtMostOnce(transport http.RoundTripper, req *http.Request) (*http.Response, error) {
	rewind := req.GetBody
	if rewind == nil {
		return transport.RoundTrip(req)
	}
	if req.URL.Scheme == "https" {
		unrewindable := *req
		unrewindable.GetBody, req = nil, &unrewindable
	}
	for resends := 0; ; resends++ {
		resp, err := transport.RoundTrip(req)
		if err == nil || resends == maxResends || !unprocessed(err) {
			return resp, err
		}
		again := *req
		if again.Body, err = rewind(); err != nil {
			return nil, err
		}
		req = &again
	}
}

// unprocessed reports whether an error proves that the server did not act. It matches the text of
// errors that net/http does not export, so if a text changes, the request fails instead of being
// repeated.
func unprocessed(err error) bool {
	text := err.Error()
	if declined, ok := strings.CutPrefix(text, "http2: Transport: cannot retry err ["); ok {
		return strings.Contains(declined, "REFUSED_STREAM") || strings.Contains(declined, "graceful shutdown GOAWAY")
	}
	// The second is what net/http says when it has judged a resend safe itself.
	return text == "http: server closed idle connection" || text == "net/http: cannot rewind body after connection loss"
}
