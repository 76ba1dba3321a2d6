package home_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/admin/accounts"
)

func TestAnExpiredTokenSaysSoAndIsAProblemUntilItIsReplaced(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		s.token(accounts.Token{Agent: "nova", Expires: time.Now().Add(time.Hour)})
		wantText(t, s.get("/tokens"), false, ">expired<")
		s.token(accounts.Token{Agent: "nova", Label: "ci", Expires: time.Now().Add(-time.Hour)})
		wantText(t, s.get("/tokens"), true, ">expired<", "stopped working")
		wantText(t, s.get("/"), true, "of nova has expired", `href="/tokens">Open Tokens`)
		s.token(accounts.Token{Agent: "nova", Label: "ci"})
		wantText(t, s.get("/"), false, "has expired")
	})
}

func TestAPageSaysThatAChangeWasMadeThoughItCouldNotBeAudited(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		log := filepath.Join(s.home.Dir, "security_audit.jsonl")
		must(t, os.Remove(log))
		must(t, os.Mkdir(log, 0o700))
		for _, path := range []string{"/agents/nova/pause", "/servers/nova/shady/disconnect", "/servers/nova/shady/remove"} {
			wantText(t, s.post(http.StatusUnprocessableEntity, path), true, "change was made, but is not in the audit log")
		}
		wantText(t, s.get("/servers"), false, "shady")
	})
}
