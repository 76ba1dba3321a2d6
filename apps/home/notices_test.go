package home_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/fixtures/peers"
)

func TestALostNoticeIsAnOpenProblemUntilOneArrivesOrTheWebhookChanges(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		const page, cause = "/approvals/webhook", "answered with status 404"
		var status atomic.Int32
		status.Store(http.StatusNotFound)
		url := peers.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(status.Load())) })) + "/T0PSECRET"
		monitor := s.token(accounts.Token{User: "ada"})
		wantProblem := func(open bool) {
			t.Helper()
			for _, text := range []string{s.get("/"), s.get("/doctor"), s.get(page)} {
				wantText(t, text, open, cause, "set it again")
				wantText(t, text, false, "T0PSECRET")
			}
			wantText(t, s.send(monitor, http.MethodGet, "/metrics").Body.String(), open, `check="notices"`, "set it again")
		}
		s.post(http.StatusOK, page, "url", url)

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		call := approval.Call{Server: server.ID{Agent: "nova", Name: "shady"}, Tool: "echo", Effect: policy.Delete, Arguments: []byte("{}")}
		_, _ = s.home.Inbox().Await(ctx, call, func(approval.Card) { cancel() })
		peers.Eventually(t, "the notice to fail", func() bool { return strings.Contains(s.get(page), cause) })
		wantProblem(true)

		status.Store(http.StatusOK)
		s.post(saved, page+"/test")
		wantProblem(false)

		status.Store(http.StatusNotFound)
		s.post(refused, page+"/test")
		wantProblem(true)
		s.postAndAgree(page, "url", url+"/new")
		wantProblem(false)
	})
}
