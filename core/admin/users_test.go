package admin_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestATokenIsShownOnceAndRevokedByItsValue(t *testing.T) {
	f := newFixture(t)
	wantField(f, "agent_id", admin.TokenCreate, admin.NewToken{Agent: "unknown"})
	wantField(f, "lane", admin.TokenCreate, admin.NewToken{Agent: "nova", Lane: "explor"})
	created := must(f, admin.TokenCreate, admin.NewToken{Agent: "nova", Expires: "2d"})
	want(f, created.Expires.Sub(created.Created).Round(time.Hour), 48*time.Hour)
	listed, err := admin.TokenList.CallJSON(t.Context(), f.api, root, nil)
	f.check(err)
	want(f, must(f, admin.TokenRevoke, admin.OfID{ID: created.Secret}).ID, created.ID)
	if kept := string(listed) + fmt.Sprint(f.log.AuditLog.Records()); strings.Contains(kept, created.Secret) || !strings.Contains(string(listed), created.ID) {
		t.Errorf("the list and the audit log hold %s", kept)
	}
}

func TestASetupCodeIsOfferedUntilThereIsAnAdministrator(t *testing.T) {
	f := newFixture(t)
	state := func() [2]bool {
		first := must(f, admin.FirstAdminCheck, admin.None{})
		return [2]bool{!first.SetupCode.IsZero(), first.CanSignIn}
	}
	want(f, state(), [2]bool{true, false})
	must(f, admin.UserAdd, admin.NewUser{Name: "root", Role: accounts.Admin})
	want(f, state(), [2]bool{false, false})
	must(f, admin.UserSetPassword, admin.UserPassword{Name: "root", Password: secret.New("correct horse battery")})
	want(f, state(), [2]bool{false, true})
}
