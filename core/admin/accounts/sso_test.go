package accounts_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/secret"
)

func (w *world) arrive(roleClaim, claims string) (secret.Text, error) {
	if roleClaim != "email" {
		claims += `,"email_verified":true`
	}
	return w.book.SignInSSO(w.Context(), config.SSO{
		Issuer: "https://id.test", NameClaim: "email", RoleClaim: roleClaim,
		Admins: []string{"ops", "ada@a.test"}, Managers: []string{"leads"}, Members: []string{"staff"},
	}, rawjson.Value(`{"sub":"1","email":"ada@a.test",`+claims+`}`), "here")
}

func TestAnUnverifiedAddressNamesNobody(t *testing.T) {
	const address = `"email":"ceo@corp.test"`
	for _, tt := range []struct {
		nameClaim, claims string
		named             bool
	}{
		{"email", address + `,"email_verified":true`, true},
		{"email", address + `,"email_verified":"true"`, true},
		{"email", address + `,"email_verified":false`, false},
		{"email", address + `,"email_verified":"false"`, false},
		{"email", address, false},
		{"preferred_username", address + `,"preferred_username":"CEO@corp.test","email_verified":false`, false},
		{"preferred_username", address + `,"preferred_username":"ceo@corp.test"`, true},
		{"preferred_username", `"email":"other@corp.test","preferred_username":"ceo@corp.test","email_verified":false`, true},
		{"phone_number", `"phone_number":"15550100","email_verified":true`, false},
	} {
		t.Run(tt.nameClaim+" of "+tt.claims, func(t *testing.T) {
			w := newWorld(t)
			sso := config.SSO{Issuer: "https://id.test", NameClaim: tt.nameClaim, RoleClaim: "groups", Members: []string{"*"}}
			session, err := w.book.SignInSSO(t.Context(), sso, rawjson.Value(`{"sub":"1",`+tt.claims+`}`), "here")
			if !tt.named {
				w.is(err, accounts.ErrUnverified)
				w.holds(session, "nobody")
				sso.NameClaim = "email"
				session, err = w.book.SignInSSO(t.Context(), sso, rawjson.Value(`{"sub":"owner","email_verified":true,`+address+`}`), "here")
			}
			w.is(err, nil)
			w.holds(session, "ceo@corp.test member []")
		})
	}
}

func TestClaimsGiveTheHighestRoleInEveryProvidersShape(t *testing.T) {
	for _, tt := range []struct{ claim, claims, want string }{
		{"groups", `"groups":["staff",7,"ops"]`, "admin"},
		{"groups", `"groups":"leads"`, "manager"},
		{"realm_access.roles", `"realm_access":{"roles":["staff"]}`, "member"},
		{"https://a.test/roles", `"https://a.test/roles":{"leads":{}}`, "manager"},
		{"email", `"email_verified":true`, "admin"},
		{"email", `"email_verified":false`, ""},
		{"email", `"groups":["ops"]`, ""},
		{"groups", `"groups":["OPS","*"]`, ""},
	} {
		t.Run(tt.claims, func(t *testing.T) {
			w := newWorld(t)
			if session, err := w.arrive(tt.claim, tt.claims); tt.want == "" {
				w.is(err, accounts.ErrNoRole)
			} else {
				w.holds(session, "ada@a.test "+tt.want+" []")
			}
		})
	}
}

func TestAProvidersNameNeverLeadsToAnotherAccount(t *testing.T) {
	w := newWorld(t)
	w.add("ada@a.test", accounts.Admin, none)
	if session, err := w.arrive("groups", `"groups":"staff"`); err == nil || !strings.Contains(err.Error(), "already called") || !session.IsZero() {
		t.Errorf("signed in: %v", err)
	}
}

func TestTheProviderHasTheLastWordOnARole(t *testing.T) {
	w := newWorld(t)
	session, _ := w.arrive("groups", `"groups":"ops"`)
	_, err := w.arrive("groups", `"groups":"staff"`)
	w.is(err, accounts.ErrLastAdmin)
	w.holds(session, "nobody")

	w.add("root", accounts.Admin, none)
	token := w.token(accounts.Token{User: "ada@a.test"})
	session, _ = w.arrive("groups", `"groups":"staff"`)
	w.holds(token, "ada@a.test member []")
	if w.book.SetPassword(t.Context(), "root", "ada@a.test", password) == nil || w.book.SetRole(t.Context(), "root", "ada@a.test", accounts.Admin) == nil {
		t.Error("the provider's user was given a password or a role")
	}
	_, err = w.arrive("groups", `"groups":[]`)
	w.is(err, accounts.ErrNoRole)
	w.holds(session, "nobody")
	w.holds(token, "nobody")
}

func TestRolesThatTheProviderLeftOutRefuseTheSignInAndChangeNothing(t *testing.T) {
	const overage = `"_claim_names":{"groups":"src1"},"_claim_sources":{"src1":{"endpoint":"https://graph.test"}}`
	w := newWorld(t)
	w.add("root", accounts.Admin, none)
	arrive := func(sso config.SSO, claims string) (secret.Text, error) {
		sso.Issuer, sso.NameClaim, sso.Members = "https://id.test", "name", []string{"*"}
		return w.book.SignInSSO(t.Context(), sso, rawjson.Value(`{"sub":"1","name":"ada",`+claims+`}`), "here")
	}
	byGroup := config.SSO{RoleClaim: "groups", Admins: []string{"ops"}}
	earlier, _ := arrive(byGroup, `"groups":["ops"]`)
	for _, tt := range []struct{ roleClaim, claims string }{{"groups", overage}, {"groups", `"hasgroups":true`}, {"groups.names", overage}} {
		session, err := arrive(config.SSO{RoleClaim: tt.roleClaim, Admins: byGroup.Admins}, tt.claims)
		if err == nil || !strings.Contains(err.Error(), "left your groups or roles out") {
			t.Errorf("%v gave %v", tt, err)
		}
		w.holds(session, "nobody")
		w.holds(earlier, "ada admin []")
	}

	// The groups are not missed where they are there after all, or where no role depends on them.
	session, _ := arrive(byGroup, overage+`,"groups":["ops"]`)
	w.holds(session, "ada admin []")
	session, _ = arrive(config.SSO{RoleClaim: "roles", Admins: byGroup.Admins}, overage+`,"roles":["ops"]`)
	w.holds(session, "ada admin []")
	session, _ = arrive(config.SSO{RoleClaim: "groups"}, overage)
	w.holds(session, "ada member []")
}

func TestOneSessionTooManyEndsTheOldest(t *testing.T) {
	w := newWorld(t)
	var sessions []secret.Text
	for range accounts.MaxSessions + 1 {
		session, _ := w.arrive("groups", `"groups":"staff"`)
		sessions, w.now = append(sessions, session), w.now.Add(1)
	}
	w.holds(sessions[0], "nobody")
	w.holds(sessions[1], "ada@a.test member []")
}

func TestAProvidersUserKeepsTheirTokensOnlyBySigningIn(t *testing.T) {
	w := newWorld(t)
	_, _ = w.arrive("groups", `"groups":"staff"`)
	w.add("ci", accounts.Member, none)
	ends := w.now.Add(accounts.SSOTokenLifetime)
	token, dated := w.token(accounts.Token{User: "ada@a.test"}), w.token(accounts.Token{User: "ada@a.test", Expires: ends.Add(1)})
	if list, _ := w.book.Tokens(t.Context()); !list[0].Expires.Equal(ends) || !list[1].Expires.Equal(ends) {
		t.Errorf("they are listed as %+v", list)
	}
	local := w.token(accounts.Token{User: "ci"})
	w.now = ends.Add(-1)
	w.holds(token, "ada@a.test member []")
	w.now = ends
	w.holds(token, "nobody")
	w.holds(dated, "nobody")
	w.holds(local, "ci member []")
	if _, _, err := w.book.CreateToken(t.Context(), accounts.Token{User: "ada@a.test"}); err == nil {
		t.Error("a token was made that does not work")
	}
	w.now = ends.Add(1)
	_, _ = w.arrive("groups", `"groups":"leads"`)
	w.holds(token, "ada@a.test manager []")
	w.holds(dated, "nobody")
}
