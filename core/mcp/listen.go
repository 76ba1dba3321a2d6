package mcp

import (
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// maxEarly bounds the notifications that wait for a listener's acknowledgement.
const maxEarly = 1024

// ListFilter returns the part of a subscriptions/listen filter that asks for
// the changes of the chosen lists. It is nil if none is chosen.
func ListFilter(chosen func(List) bool) (filter rawjson.Object) {
	for _, list := range Lists {
		if chosen(list) {
			filter = filter.With(list.Filter, rawjson.Value("true"))
		}
	}
	return filter
}

// WithSubscription marks a message as belonging to the subscriptions/listen that has this id.
func WithSubscription(m jsonrpc.Message, id jsonrpc.ID) jsonrpc.Message {
	return WithMeta(m, Meta(m).With(MetaSubscription, rawjson.Value(id)))
}

// SubscriptionOf returns the id of the subscriptions/listen that a message belongs to, or nil.
func SubscriptionOf(m jsonrpc.Message) jsonrpc.ID { return jsonrpc.ID(Meta(m).Get(MetaSubscription)) }

// Listener is a client's subscriptions/listen that Toolgate serves itself.
// Its fields must not change once it has been added to [Listeners].
type Listener struct {
	Request jsonrpc.Message
	// Lists holds the list changes that it gets, as made by [ListFilter].
	Lists rawjson.Object
	// URIs are the resources whose updates it gets.
	URIs []string
	// Send passes a notification to the client.
	Send func(jsonrpc.Message)
	// End makes whoever serves the request answer it with [EndOfListen].
	End func()

	mu           sync.Mutex
	acknowledged bool
	early        []jsonrpc.Message
}

// Notify sends a notification on the subscription. The protocol wants the
// acknowledgement first, so anything earlier waits for [Listener.Acknowledge].
func (l *Listener) Notify(m jsonrpc.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.acknowledged {
		l.Send(WithSubscription(m, l.Request.ID))
	} else {
		l.early = append(l.early[:min(len(l.early), maxEarly)], m)
	}
}

// Acknowledge tells the client which part of its filter is granted, and then sends what has waited.
func (l *Listener) Acknowledge(granted rawjson.Object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	acknowledgement := jsonrpc.NewNotification(Acknowledged, rawjson.Object{}.With("notifications", granted.Value()))
	for _, m := range slices.Insert(l.early, 0, acknowledgement) {
		l.Send(WithSubscription(m, l.Request.ID))
	}
	l.acknowledged, l.early = true, nil
}

// wants reports whether the listener asked for a notification. An update may
// name a part of the resource that was subscribed to.
func (l *Listener) wants(m jsonrpc.Message) bool {
	updated, isUpdate := m.Body.Get("uri").Text()
	covers := func(uri string) bool { return isUpdate && strings.HasPrefix(updated, uri) }
	return l.Lists.Get(FilterOf(m.Method)).IsTrue() || slices.ContainsFunc(l.URIs, covers)
}

// Listeners is the registry of a client's listeners. It also remembers the list
// changes that the client has yet to hear of, because a modern client hears
// nothing until it listens. The zero value is ready, and safe for concurrent use.
type Listeners struct {
	mu      sync.Mutex
	all     []*Listener // replaced, never changed in place
	pending []string    // the methods of list changes
}

// Add registers a listener, which gets the pending changes that it wants.
func (ls *Listeners) Add(l *Listener) {
	ls.mu.Lock()
	ls.all = append(slices.Clip(ls.all), l)
	ls.mu.Unlock()
	ls.Flush()
}

// Remove undoes [Listeners.Add].
func (ls *Listeners) Remove(l *Listener) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.all = slices.DeleteFunc(slices.Clone(ls.all), func(other *Listener) bool { return other == l })
}

// All returns the listeners, oldest first. The caller must not change the slice.
func (ls *Listeners) All() []*Listener {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.all
}

// Notify sends a list change or a resource update to each listener that wants it.
func (ls *Listeners) Notify(m jsonrpc.Message) {
	for _, l := range ls.All() {
		if l.wants(m) {
			l.Notify(m)
		}
	}
}

// AddPending remembers that the client must be sent the notification of a list change.
func (ls *Listeners) AddPending(change string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if !slices.Contains(ls.pending, change) {
		ls.pending = append(ls.pending, change)
	}
}

// TakePending forgets the chosen pending changes and returns their notifications.
func (ls *Listeners) TakePending(chosen func(change string) bool) (notifications []jsonrpc.Message) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.pending = slices.DeleteFunc(ls.pending, func(change string) bool {
		taken := chosen(change)
		if taken {
			notifications = append(notifications, jsonrpc.NewNotification(change, nil))
		}
		return taken
	})
	return notifications
}

// Flush sends the pending changes that some listener wants. The others stay pending.
func (ls *Listeners) Flush() {
	wanted := func(change string) bool { // TakePending holds ls.mu
		return slices.ContainsFunc(ls.all, func(l *Listener) bool { return l.Lists.Get(FilterOf(change)).IsTrue() })
	}
	for _, m := range ls.TakePending(wanted) {
		ls.Notify(m)
	}
}

// EndOfListen is the result that ends a subscriptions/listen cleanly.
func EndOfListen(id jsonrpc.ID) jsonrpc.Message {
	meta := rawjson.Object{}.With(MetaSubscription, rawjson.Value(id))
	return jsonrpc.NewResult(id, ModernResult(Listen, rawjson.Object{}.With("_meta", meta.Value())))
}
