package notify_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/adapters/notify"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestANoticeLinksToItsPageOnlyUnderAPublicURL(t *testing.T) {
	const public = "https://tools.example.com"
	for _, tt := range []struct {
		public string
		notice approval.Notice
		want   string
	}{
		{public, card.Notice(), public + "/approvals/abcd2345"},
		{public, approval.Notice{Type: approval.SignInNeeded, Agent: "nova", Server: "files"}, public + "/servers/nova/files"},
		{public, approval.Notice{Type: approval.Test}, ""},
		{"", card.Notice(), ""},
	} {
		posts := make(chan post, 1)
		receiver := httptest.NewServer(collect(posts))
		t.Cleanup(receiver.Close)
		announcer := notify.New(notify.Options{
			PublicURL: tt.public, Client: func(approval.Webhook) (*http.Client, error) { return receiver.Client(), nil },
			Webhook: func(context.Context) (approval.Webhook, error) {
				return approval.Webhook{URL: secret.New(receiver.URL), Secret: notify.NewSecret()}, nil
			},
		})
		if err := announcer.Send(t.Context(), tt.notice); err != nil {
			t.Fatal(err)
		}
		body := (<-posts).body
		link, _ := body.Get("url").Text()
		text, _ := body.Get("text").Text()
		if link != tt.want || !strings.HasSuffix(text, tt.want) || strings.Contains(text, "://") != (tt.want != "") {
			t.Errorf("got %s, want the link %q", body, tt.want)
		}
	}
}
