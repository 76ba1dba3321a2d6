package web

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/relay/endpoint"
)

const streamType = "text/event-stream"

// Header values that all responses share.
var (
	contentJSON = []string{echo.MIMEApplicationJSON}
	noStore     = []string{"no-store"}
)

// respond answers with plain JSON if nothing but answers comes, and with a
// stream from the moment that anything else must go out, a keep-alive included.
func respond(c echo.Context, x *endpoint.Exchange, plain, streams bool) {
	r, w := c.Request(), c.Response()
	if r.Method == http.MethodPost && !x.HasRequest {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	silence := time.NewTimer(keepAlive)
	defer silence.Stop()
	if r.Method == http.MethodGet {
		silence.Reset(0)
	} else if !streams {
		silence.Stop()
	}
	for {
		select {
		case <-x.Ready():
		case <-silence.C:
		case <-r.Context().Done():
			return
		}
		messages, last := x.Next()
		if x.Session != "" && !w.Committed && (!last || len(messages) > 0 && !messages[len(messages)-1].Failed) {
			w.Header().Set(sessionHeader, x.Session)
		}
		if last && plain && !w.Committed && onlyAnswers(messages) {
			writeAnswers(w, x, messages)
			return
		}
		if writeEvents(w, messages) != nil || last {
			return
		}
		silence.Reset(keepAlive)
	}
}

func onlyAnswers(messages []jsonrpc.Message) bool {
	return len(messages) > 0 && !slices.ContainsFunc(messages, func(m jsonrpc.Message) bool { return m.Kind != jsonrpc.Response })
}

func writeAnswers(w *echo.Response, x *endpoint.Exchange, answers []jsonrpc.Message) {
	status, body := http.StatusOK, answers[0].Raw
	if x.Modern {
		status = modernStatus(answers[0].Code())
	} else if x.Batch {
		all := make([]rawjson.Value, len(answers))
		for i, answer := range answers {
			all[i] = answer.Raw
		}
		body = rawjson.Array(all...)
	}
	header := w.Header()
	header["Content-Type"], header["Content-Length"] = contentJSON, []string{strconv.Itoa(len(body))}
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has gone needs nothing more
}

// writeEvents writes a comment if there are no messages.
func writeEvents(w *echo.Response, messages []jsonrpc.Message) (err error) {
	write := func(text []byte) {
		if err == nil {
			_, err = w.Write(text)
		}
	}
	if !w.Committed {
		w.Header().Set("Content-Type", streamType)
		w.Header().Set("X-Accel-Buffering", "no")
	}
	if len(messages) == 0 {
		write([]byte(": keep-alive\n\n"))
	}
	for _, m := range messages {
		write([]byte("event: message\ndata: "))
		write(m.Raw)
		write([]byte("\n\n"))
	}
	if err != nil {
		return err
	}
	return http.NewResponseController(w.Writer).Flush()
}
