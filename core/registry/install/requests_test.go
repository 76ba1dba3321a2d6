package install_test

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/store/secret"
)

var (
	mia = install.User{Name: "mia", Role: accounts.Member}
	bob = install.User{Name: "bob", Role: accounts.Member}
	mac = install.User{Name: "mac", Role: accounts.Manager}
	meg = install.User{Name: "meg", Role: accounts.Manager}
	ada = install.User{Name: "ada", Role: accounts.Admin}
)

func (w *world) request(by install.User) string {
	w.t.Helper()
	r, err := w.Request(w.t.Context(), w.plan(command("my-server --stdio")), by)
	if w.must(err); len(r.Findings) != 1 {
		w.t.Errorf("the request carries %v, want the scan's warning", r.Findings)
	}
	return r.ID
}

func (w *world) approve(id string, by install.User) error {
	_, _, err := w.Approve(w.t.Context(), id, by, false)
	return err
}

func (w *world) deny(id string, by install.User) error {
	_, err := w.Deny(w.t.Context(), id, by, "")
	return err
}

func (w *world) is(id string, want install.State) {
	w.t.Helper()
	if r, err := w.FindRequest(w.t.Context(), ada, id); err != nil || r.State != want {
		w.t.Errorf("the request is %s (%v), want %s", r.State, err, want)
	}
}

func TestWhoMayDecideAtEachStage(t *testing.T) {
	w := newWorld(t)
	id := w.request(mia)
	refused := func(users ...install.User) {
		t.Helper()
		for _, by := range users {
			if w.approve(id, by) == nil || !errors.Is(w.deny(id, by), install.ErrForbidden) {
				t.Fatalf("%v could decide", by)
			}
		}
	}
	refused(mia, bob, install.User{Name: "MIA ", Role: accounts.Admin}, install.User{Name: "nobody"}, install.User{Role: accounts.Admin})
	w.must(w.approve(id, mac))
	w.is(id, install.AwaitsAdmin)
	if refused(mac, meg); w.starts.Load() > 0 || len(w.servers()) > 0 {
		t.Error("a manager's approval ran or stored the server")
	}
	w.must(w.approve(id, ada))
	if w.is(id, install.Installed); len(w.servers()) != 1 || w.sealedPlans() != 0 {
		t.Errorf("%d servers, %d plans", len(w.servers()), w.sealedPlans())
	}
}

func TestADenialIsFinalAndDropsTheValues(t *testing.T) {
	w := newWorld(t)
	id := w.request(mia)
	w.must(w.deny(id, mac))
	if w.refuses(w.approve(id, ada), "it is denied"); w.sealedPlans() != 0 {
		t.Error("the values are still stored")
	}
}

func TestARequestLastsSevenDays(t *testing.T) {
	w := newWorld(t)
	id := w.request(mia)
	w.now = w.now.Add(7*24*time.Hour - time.Second)
	w.must(w.approve(id, mac))
	w.now = w.now.Add(time.Second)
	w.refuses(w.approve(id, ada), "it is expired")
	if w.is(id, install.Expired); w.sealedPlans() != 0 {
		t.Error("the values are still stored")
	}
}

func TestOfManyAdministratorsAtOnceOneInstalls(t *testing.T) {
	w := newWorld(t)
	id := w.request(mia)
	var racers sync.WaitGroup
	var winners atomic.Int32
	for range 8 {
		racers.Go(func() {
			if w.approve(id, ada) == nil {
				winners.Add(1)
			}
		})
	}
	if racers.Wait(); winners.Load() != 1 || w.starts.Load() != 1 || len(w.servers()) != 1 {
		t.Errorf("%d winners, %d starts, %d servers", winners.Load(), w.starts.Load(), len(w.servers()))
	}
}

func TestAFailedInstallLeavesTheRequestOpen(t *testing.T) {
	w := newWorld(t)
	first, second := w.request(mia), w.request(bob)
	w.broken = true
	w.refuses(w.approve(first, ada), "it crashed")
	w.broken = false
	w.must(w.approve(first, ada))
	w.refuses(w.approve(second, ada), "already has a server") // under another name, other rules would apply
	w.is(second, install.AwaitsManager)
}

func TestAMemberSeesOnlyTheirOwnAndAnAgentTakesItsRequestsAlong(t *testing.T) {
	w := newWorld(t)
	_, err := w.Agent(agent.Default)
	w.must(err)
	w.request(mia)
	w.request(bob)
	sees := func(viewer install.User, want int) {
		t.Helper()
		if all, err := w.Requests(t.Context(), viewer); err != nil || len(all) != want {
			t.Errorf("%s sees %d (%v), want %d", viewer.Name, len(all), err, want)
		}
	}
	sees(mia, 1)
	sees(mac, 2)
	_, err = w.RemoveAgent(t.Context(), agent.Default, "")
	w.must(err)
	sees(ada, 0)
}

func TestARemovedAgentsTokensEndWithIt(t *testing.T) {
	w := newWorld(t)
	_, err := w.Agent(agent.Default)
	w.must(err)
	book := accounts.New(w.Vault, w.Audit, time.Now)
	_, token, err := book.CreateToken(t.Context(), accounts.Token{Agent: agent.Default})
	w.must(err)
	_, err = w.RemoveAgent(t.Context(), agent.Default, "")
	w.must(err)
	if _, err := book.ByToken(t.Context(), token); !errors.Is(err, accounts.ErrUnauthenticated) {
		t.Errorf("its token gives %v", err)
	}
}

func TestRequestsAreBounded(t *testing.T) {
	w := newWorld(t)
	plan := w.plan(command("npx a"))
	for i := range install.MaxOpenRequests {
		by := install.User{Name: strconv.Itoa(i / install.MaxOpenPerUser), Role: accounts.Member}
		if w.request(by); i == install.MaxOpenPerUser-1 {
			_, err := w.Request(t.Context(), plan, by)
			w.refuses(err, "too many")
		}
	}
	_, err := w.Request(t.Context(), plan, mia)
	w.refuses(err, "too many")
	w.now = w.now.Add(install.RequestTTL)
	w.must(w.deny(w.request(mia), ada))
	if all, _ := w.Requests(t.Context(), ada); len(all) != install.MaxClosedRequests || all[0].State != install.Denied {
		t.Errorf("%d are remembered", len(all))
	}

	plan.Candidate.AddInput(registry.Input{Name: "text"})
	for size, fits := range map[int]bool{install.MaxRequestValues: true, install.MaxRequestValues + 1: false} {
		plan.Values["text"] = secret.New(strings.Repeat("x", size))
		if _, err := w.Request(t.Context(), plan, mia); (err == nil) != fits {
			t.Errorf("%d bytes of values: %v", size, err)
		}
	}
}
