package notify_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rs/zerolog"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/toolgate/toolgate/adapters/notify"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

var card = approval.Card{
	ID: "abcd2345", Agent: "nova", Server: "files", Tool: "write_file", Effect: policy.Modify,
	Arguments: rawjson.Value(`{"password":"hunter2"}`), Note: "hunter2",
}

type rig struct {
	*notify.Notifier
	hook approval.Webhook
	log  bytes.Buffer
}

// newRig has no webhook if receive is nil.
func newRig(t *testing.T, receive http.HandlerFunc, command ...string) *rig {
	r := &rig{}
	if receive != nil {
		receiver := httptest.NewServer(receive)
		t.Cleanup(receiver.Close)
		r.hook = approval.Webhook{URL: secret.New(receiver.URL + "/T0PSECRET"), Secret: notify.NewSecret()}
	}
	r.Notifier = notify.New(notify.Options{
		Webhook: func(context.Context) (approval.Webhook, error) { return r.hook, nil },
		Client:  func(approval.Webhook) (*http.Client, error) { return &http.Client{}, nil },
		Command: command,
		Log:     zerolog.New(zerolog.SyncWriter(&r.log)),
	})
	t.Cleanup(r.Close)
	return r
}

type post struct {
	header http.Header
	body   rawjson.Value
}

func collect(posts chan<- post) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- post{r.Header, body}
	}
}

func TestACardIsPostedSignedAndWithoutItsArguments(t *testing.T) {
	posts := make(chan post, 1)
	r := newRig(t, collect(posts))
	r.Announce(card.Notice())
	got := <-posts

	verifier, err := standardwebhooks.NewWebhook(r.hook.Secret.Reveal())
	if err == nil {
		err = verifier.Verify(got.body, got.header)
	}
	if err != nil {
		t.Error(err)
	}
	const want = `{"type":"approval.requested","data":{"id":"abcd2345","agent":"nova","server":"files","tool":"write_file","effect":"modify"},` +
		`"text":"Toolgate: agent nova asks to call write_file on files (modify). See it with: toolgate approvals show abcd2345","mrkdwn":false}`
	if diff := cmp.Diff(want, string(got.body.Object().Without("timestamp").Value())); diff != "" {
		t.Error(diff)
	}
}

func TestAToolsNameStaysTextInChat(t *testing.T) {
	posts := make(chan post, 1)
	r := newRig(t, collect(posts))
	r.Announce(approval.Notice{Type: approval.CardOpened, Tool: "<!channel> @here <https://evil.example|x>\n*&" + strings.Repeat("z", 500)})
	text, _ := (<-posts).body.Get("text").Text()
	if strings.ContainsAny(text, "<>@|/&*\n") || strings.Contains(text, "evil.example") || len(text) > 200 || !strings.Contains(text, "evil[.]example") {
		t.Errorf("the text is %q", text)
	}
}

func TestANeededSignInIsAnnouncedWithItsCommand(t *testing.T) {
	posts := make(chan post, 1)
	newRig(t, collect(posts)).SignInNeeded(server.ID{Agent: "nova", Name: "linear"})
	if got := (<-posts).body; !got.Get("type").Is("connection.needs_sign_in") || !bytes.Contains(got, []byte("toolgate connect linear --agent nova")) {
		t.Errorf("got %s", got)
	}
}

func TestAFailureNamesTheHostAndNoMoreOfTheURL(t *testing.T) {
	for name, receive := range map[string]http.HandlerFunc{
		"refusal":  http.NotFound,
		"redirect": http.RedirectHandler("/elsewhere", http.StatusFound).ServeHTTP,
		"hang-up":  func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, receive)
			if err := r.Send(t.Context(), card.Notice()); err == nil || !strings.Contains(err.Error(), r.hook.Host()) || strings.Contains(err.Error(), "T0PSECRET") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAReceiverThatNeverAnswersHoldsUpNeitherTheCallNorTheExit(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	r := newRig(t, func(http.ResponseWriter, *http.Request) { <-release })
	for range 10 {
		r.Announce(card.Notice())
	}
	r.Close()
	if got := strings.Count(r.log.String(), "could not announce"); got != 10 {
		t.Errorf("%d failures were logged:\n%s", got, &r.log)
	}
}

func TestTheCommandGetsTheNoticeOnStdinAndItsArgumentsUntouched(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs tee")
	}
	path := filepath.Join(t.TempDir(), "$HOME; *.json")
	if err := newRig(t, nil, "tee", path).Send(t.Context(), card.Notice()); err != nil {
		t.Fatal(err)
	}
	if text, err := os.ReadFile(path); err != nil || !rawjson.Value(text).Get("data", "id").Is(card.ID) {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestAMissingCommandDoesNotStopTheWebhook(t *testing.T) {
	posts := make(chan post, 1)
	err := newRig(t, collect(posts), filepath.Join(t.TempDir(), "absent")).Send(t.Context(), card.Notice())
	if err == nil || !strings.Contains(err.Error(), "notify_command") || len(posts) != 1 {
		t.Errorf("got %v and %d posts", err, len(posts))
	}
}
