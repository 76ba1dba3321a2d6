package events

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// The sizes of the longest event name, and of one name's arguments, in bytes.
const (
	MaxName      = 200
	MaxArguments = 4 << 10
)

// Discover asks a server what events it has now.
func (sr *Subscriber) Discover(ctx context.Context, id server.ID) (subscription.Listing, error) {
	s, err := sr.source(id)
	if err != nil {
		return subscription.Listing{}, err
	}
	p := s.connect(nil)
	defer p.link.Close()
	offer, err := p.list(ctx)
	if err != nil {
		err = errors.New(s.explain(ctx, subscription.Subscription{}, err))
	}
	return offer, err
}

// Subscribe makes a subscription that the server has accepted for every name, or
// none. Only a webhook while no gateway runs stays pending, since nobody could answer its challenge.
func (sr *Subscriber) Subscribe(ctx context.Context, r Request) (subscription.Report, error) {
	made, err := sr.plan(ctx, r)
	if err == nil {
		err = sr.Vault.Update(ctx, func(tx vault.Tx) error {
			if err := sr.hasRoom(tx, made, subscription.Delivery(r.Delivery)); err != nil {
				return err
			}
			return made.save(tx)
		})
	}
	if err != nil {
		return subscription.Report{}, err
	}
	id := made.ID
	if made.Delivery == subscription.Webhook && r.Served {
		made, err = sr.awaitServer(ctx, id)
	}
	if err == nil {
		err = sr.auditBy(r.By, recordOn(made.Subscription, audit.SubscriptionCreated, string(made.Delivery), string(made.Mode), strings.Join(made.Names, " ")))
	}
	if err != nil {
		_, undone := sr.end(context.WithoutCancel(ctx), id, nil)
		if errors.Is(undone, ErrUnknown) {
			undone = nil
		}
		return subscription.Report{}, errors.Join(fmt.Errorf("nothing was subscribed: %w", err), undone)
	}
	return made.Report(sr.Now(), made.feeds, nil), nil
}

// plan does all that can be done without leaving a trace, here or at the server.
func (sr *Subscriber) plan(ctx context.Context, r Request) (record, error) {
	sub, err := r.check()
	if err != nil {
		return record{}, err
	}
	s, err := sr.source(r.Source)
	if err != nil {
		return record{}, err
	}
	p := s.connect(nil)
	defer p.link.Close()
	offer, err := p.list(ctx)
	if _, refused := errors.AsType[*jsonrpc.Error](err); err != nil && !refused { // one that will not list may still deliver
		return record{}, errors.New(s.explain(ctx, sub, err))
	}
	sub.Created = sr.Now()
	if sub.Delivery, err = offer.Choose(subscription.Delivery(r.Delivery), sub.Names, sr.Settings.PublicBaseURL); err != nil {
		if slices.ContainsFunc(sub.Names, offer.Lacks) {
			return record{}, problem.InField("event_types", err)
		}
		return record{}, problem.InField("delivery", err)
	}
	if sub.Delivery == subscription.Webhook {
		sub.Secret = subscription.NewSecret()
	} else if sub.ServerKey != nil {
		return record{}, problem.InField("server_key", fmt.Errorf("a server's key checks webhooks, and these events would come by %s", sub.Delivery))
	}
	made := record{Subscription: sub}
	for _, name := range sub.Names {
		arguments := rawjson.Object{}.Value()
		if given := r.Arguments[name]; given != nil {
			arguments = given.Canonical()
		}
		f := subscription.NewFeed(name, arguments, sub.Delivery == subscription.Poll || offer.Offers(name, subscription.Poll))
		if err := sr.start(ctx, p, sub, &f); err != nil {
			return record{}, fmt.Errorf("nothing was subscribed: %s: %s", name, s.explain(ctx, sub, err))
		}
		made.feeds = append(made.feeds, f)
	}
	return made, nil
}

// start gets the cursor for "now", which also shows at once whether the server takes the name and its arguments.
func (sr *Subscriber) start(ctx context.Context, p *peer, sub subscription.Subscription, f *subscription.Feed) (err error) {
	var answer rawjson.Object
	began := sr.Now()
	switch params := sr.params(*f, subscription.Position{}, began); sub.Delivery {
	case subscription.Poll:
		answer, err = p.poll(ctx, params)
		f.Polled(began, sr.Now(), span(answer.Get("nextPollMs"), subscription.MaxPollWait), sr.Settings.PollFloor, false)
	case subscription.Push:
		answer, err = p.tryStream(ctx, params)
		f.Opened(sr.Now())
	default:
		f.Callback = sub.Callback(sr.Settings.PublicBaseURL)
	}
	f.Advance(cursorIn(answer))
	return err
}

// hasRoom also makes sure that the server has not been removed meanwhile. Only
// a delivery that was asked for by name makes a subscription differ from another.
func (sr *Subscriber) hasRoom(tx vault.Tx, made record, wish subscription.Delivery) error {
	if _, err := vault.Server(tx, made.Source()); err != nil {
		return err
	}
	all, err := subscriptions.List(tx, "")
	polled := 0
	for _, other := range all {
		if other.Delivery == subscription.Poll {
			polled++
		}
		if other.Source() == made.Source() && (other.Delivery == made.Delivery || wish != made.Delivery) && other.Mode == made.Mode {
			err = cmp.Or(err, made.differs(tx, other.ID))
		}
	}
	if err == nil && made.Delivery == subscription.Poll && polled >= sr.Settings.MaxPollSubscriptions {
		return fmt.Errorf("there are %d poll subscriptions already: end one, choose another delivery, or raise max_poll_subscriptions under [mcp_events]", polled)
	}
	return err
}

// differs refuses what a repeated command would make: each event stored twice, and its work done twice.
func (r record) differs(tx vault.Tx, other string) error {
	theirs, err := feeds.List(tx, other+"/")
	for _, f := range theirs {
		at := slices.Index(r.Names, f.Name)
		if at >= 0 && bytes.Equal(r.feeds[at].Arguments, f.Arguments) && (f.Status != subscription.Terminated || f.Revivable) {
			return problem.InField("event_types", fmt.Errorf("agent %s already gets %s from subscription %s: keep that one, or end it with `toolgate events unsubscribe %[3]s`", r.Agent, f.Name, other))
		}
	}
	return err
}

// check returns the subscription as far as the request settles it.
func (r Request) check() (sub subscription.Subscription, err error) {
	sub = subscription.Subscription{ID: (idPrefix + strings.ToLower(rand.Text()))[:idLength], Agent: r.Source.Agent, Server: r.Source.Name}
	if len(r.Names) == 0 || len(r.Names) > MaxTypes {
		return sub, problem.InField("event_types", fmt.Errorf("name 1 to %d events; `toolgate events discover` lists them", MaxTypes))
	}
	for _, name := range r.Names {
		if err := checkName(name); err != nil {
			return sub, problem.InField("event_types", err)
		}
		if !slices.Contains(sub.Names, name) {
			sub.Names = append(sub.Names, name)
		}
	}
	for name, arguments := range r.Arguments {
		switch parsed, bad := rawjson.Parse(arguments); {
		case !slices.Contains(sub.Names, name):
			err = fmt.Errorf(`the arguments are one object for each event name, as in {%q:{"key":"value"}}, and %.60q is not among the names`, sub.Names[0], name)
		case bad != nil || !parsed.IsObject():
			err = fmt.Errorf("the arguments of %s must be one JSON object", name)
		case len(parsed.Canonical()) > MaxArguments:
			err = fmt.Errorf("the arguments of %s may have %d KiB at most", name, MaxArguments>>10)
		}
	}
	if err != nil {
		return sub, problem.InField("arguments", err)
	}
	if sub.Mode, err = subscription.ParseMode(r.Mode); err != nil || r.ServerKey == "" {
		return sub, problem.InField("mode", err)
	}
	sub.ServerKey, err = subscription.ParseServerKey(r.ServerKey)
	return sub, problem.InField("server_key", err)
}

func checkName(name string) error {
	if name == "" || len(name) > MaxName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("an event's name has 1 to %d bytes of text, on one line", MaxName)
	}
	return nil
}
