package runtimes_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/adapters/runtimes"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/secret"
)

type reply struct {
	status           int // Zero means that it never answers.
	retryAfter, body string
}

// fakeEndpoint gives its replies in order, and then repeats the last.
type fakeEndpoint struct {
	replies []reply
	asked   []string
}

func (e *fakeEndpoint) RoundTrip(r *http.Request) (*http.Response, error) {
	next := e.replies[min(len(e.asked), len(e.replies)-1)]
	if e.asked = append(e.asked, r.URL.String()); next.status == 0 {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	w := httptest.NewRecorder()
	w.Header().Set("Retry-After", next.retryAfter)
	w.WriteHeader(next.status)
	_, _ = w.WriteString(next.body)
	return w.Result(), nil
}

func TestOnlyABusyEndpointIsRetriedAndNotForLong(t *testing.T) {
	ok := reply{200, "", "{}"}
	for name, test := range map[string]struct {
		replies     []reply
		asked       int
		least, most time.Duration
		want        string
	}{
		"a refused schema":     {[]reply{{400, "", `{"error":{"message":"Array schema missing items","param":"tools[3].function.parameters"}}`}}, 1, 0, 0, "the tools were refused"},
		"429 with seconds":     {[]reply{{429, "120", ""}, ok}, 2, 2 * time.Minute, 2 * time.Minute, "<nil>"},
		"429 with a date":      {[]reply{{429, "Sat, 01 Jan 2000 00:00:09 GMT", ""}, ok}, 2, 9 * time.Second, 9 * time.Second, "<nil>"},
		"429 for too long":     {[]reply{{429, "121", ""}}, 1, 0, 0, "try again later"},
		"429 for ever":         {[]reply{{429, "", ""}}, 6, 31 * time.Second, 34 * time.Second, "answered 429"},
		"no quota":             {[]reply{{429, "", `{"error":{"code":"insufficient_quota","message":"pay"}}`}}, 1, 0, 0, "429: pay"},
		"503":                  {[]reply{{503, "", "<html>"}, ok}, 2, time.Second, 2 * time.Second, "<nil>"},
		"400":                  {[]reply{{400, "", `{"error":"no /private/chat/completions"}`}}, 1, 0, 0, "answered 400"},
		"401":                  {[]reply{{401, "", `{"error":{"message":"bad private-key"}}`}}, 1, 0, 0, "answered 401"},
		"an error in a 200":    {[]reply{{200, "", `{"error":{"message":"no such model"}}`}}, 1, 0, 0, "no such model"},
		"an error in a choice": {[]reply{{200, "", `{"choices":[{"error":{"message":"private-key has no credit"},"message":{"content":"Half"}}]}`}}, 1, 0, 0, "has no credit"},
		"a 502 in a choice":    {[]reply{{200, "", `{"choices":[{"finish_reason":"error","error":{"code":502,"message":"gone"}}]}`}, ok}, 2, time.Second, 2 * time.Second, "<nil>"},
		"no error in a choice": {[]reply{{200, "", `{"choices":[{"error":null}]}`}}, 1, 0, 0, "<nil>"},
		"a page":               {[]reply{{200, "", "<html>"}}, 1, 0, 0, "check base_url"},
		"at the size limit":    {[]reply{{200, "", "{}" + strings.Repeat(" ", 16<<20-2)}}, 1, 0, 0, "<nil>"},
		"one byte too large":   {[]reply{{200, "", "{}" + strings.Repeat(" ", 16<<20-1)}}, 1, 0, 0, "larger than 16 MiB"},
		"silence":              {[]reply{{}}, 1, 10 * time.Minute, 10 * time.Minute, "request_timeout"},
	} {
		synctest.Test(t, func(t *testing.T) {
			e, start := &fakeEndpoint{replies: test.replies}, time.Now()
			settings := agent.OpenAI{BaseURL: secret.New("https://model.example/private/?v=1")}
			chat, err := runtimes.NewOpenAIChat(&http.Client{Transport: e}, settings, secret.New("private-key"))
			if err == nil {
				_, err = chat(t.Context(), rawjson.Value("{}"))
			}
			if refused := problem.CodeOf(err) == problem.SignInNeeded; refused != (name == "401") {
				t.Errorf("%s: the code is %q", name, problem.CodeOf(err))
			}
			if got, took := fmt.Sprint(err), time.Since(start); !strings.Contains(got, test.want) || strings.Contains(got, "private") ||
				len(e.asked) != test.asked || e.asked[0] != "https://model.example/private/chat/completions?v=1" || took < test.least || took > test.most {
				t.Errorf("%s: %s after %s and %q", name, got, took, e.asked)
			}
		})
	}
}
