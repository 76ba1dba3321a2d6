// Package jsonrpc reads and writes JSON-RPC 2.0 messages as raw bytes.
//
// A parsed [Message] points into the text that it arrived as and is sent on as
// that same text. An edit makes a new message, in which every value that the
// edit did not touch is still byte for byte the same.
package jsonrpc

import (
	"math/rand/v2"
	"strconv"
	"sync/atomic"

	"github.com/toolgate/toolgate/core/rawjson"
)

// MaxSize is the size of the largest message, in bytes.
const MaxSize = 64 << 20

// Kind says what a message is. The zero Kind is for a malformed message whose kind is unknown.
type Kind uint8

// The kinds of message.
const (
	Request Kind = iota + 1
	Notification
	Response
)

// Message is one valid JSON-RPC message. Treat its bytes as read-only.
type Message struct {
	Raw    rawjson.Value // the whole message, with no line break in or after it
	Kind   Kind
	ID     ID // nil in a notification, and in an error that names no request
	Method string
	// Body holds the members of params, result or error, whichever the message has.
	Body rawjson.Object
	// Failed marks a response that carries an error.
	Failed bool

	envelope rawjson.Object
	// worded is set in a failure that this process has made from a problem.
	worded *wordedProblem
}

var version = rawjson.Object{}.With("jsonrpc", rawjson.String("2.0"))

// NewRequest makes a request. Nil params are left out.
func NewRequest(id ID, method string, params rawjson.Object) Message {
	return newCall(Message{Kind: Request, ID: id, Method: method}, params)
}

// NewNotification makes a notification. Nil params are left out.
func NewNotification(method string, params rawjson.Object) Message {
	return newCall(Message{Kind: Notification, Method: method}, params)
}

func newCall(m Message, params rawjson.Object) Message {
	envelope := version.With("id", rawjson.Value(m.ID)).With("method", rawjson.String(m.Method))
	if params == nil {
		return m.withEnvelope(envelope)
	}
	m.envelope = envelope
	return m.WithBody(params)
}

// NewResult makes a successful response.
func NewResult(id ID, result rawjson.Object) Message {
	return Message{Kind: Response, ID: id, envelope: version.With("id", rawjson.Value(id))}.WithBody(result)
}

// WithBody replaces the params, result or error.
func (m Message) WithBody(body rawjson.Object) Message {
	m.Body = body
	return m.withEnvelope(m.envelope.With(m.bodyName(), body.Value()))
}

// With sets one member of the params, result or error; a nil value removes it.
func (m Message) With(name string, value rawjson.Value) Message {
	return m.WithBody(m.Body.With(name, value))
}

// WithID replaces the id, and copies nothing if it is already that.
func (m Message) WithID(id ID) Message {
	if string(m.ID) == string(id) {
		return m
	}
	m.ID = id
	return m.withEnvelope(m.envelope.With("id", rawjson.Value(id)))
}

func (m Message) withEnvelope(envelope rawjson.Object) Message {
	m.envelope, m.Raw = envelope, envelope.Value()
	joinLines(m.Raw) // a new value may be indented, as arguments from a file are
	return m
}

func (m Message) bodyName() string {
	switch {
	case m.Kind != Response:
		return "params"
	case m.Failed:
		return "error"
	}
	return "result"
}

// Reply receives what comes back for one request. Its functions may block and so hold up the
// sender, which is how a slow reader causes back-pressure.
type Reply struct {
	// Related gets the notifications and requests that arrive on this request's
	// own stream, where the transport has such a thing. If it is nil they go to
	// the connection's receiver like any others.
	Related func(Message)
	// Done is called exactly once, with the response, which may be a JSON-RPC
	// error, or else with the reason why there is none.
	Done func(Message, error)
}

// maxIDSize bounds the size of an id, which is kept in memory while its request runs.
const maxIDSize = 1024

// ID is a request's id as it was written: a JSON string or number.
type ID []byte

// Our own ids are integers from firstOwnID up to twice that. Some servers decode
// only integers, and some only those of 32 bits. Clients count from 0 or 1, or
// use the time in milliseconds, which lies above the range.
const firstOwnID = 1 << 30

var (
	// ownStart is random so that our ids differ from those of another Toolgate on the same path.
	ownStart = rand.Uint32()
	ownCount atomic.Uint32
)

// NewID returns an id for a request of Toolgate's own.
func NewID() ID {
	return strconv.AppendUint(nil, uint64(firstOwnID+(ownStart+ownCount.Add(1))%firstOwnID), 10)
}

// Key returns a map key that is the same for all spellings of a string id, and differs between 1 and "1".
func (id ID) Key() string {
	if v := rawjson.Value(id); v.IsString() {
		text, _ := v.Text()
		return `"` + text
	}
	return string(id)
}

// RoundsTo reports whether a peer that stores numbers as doubles would turn id into echoed.
func (id ID) RoundsTo(echoed ID) bool {
	sent, err := strconv.ParseFloat(string(id), 64)
	got, echoErr := strconv.ParseFloat(string(echoed), 64)
	return err == nil && echoErr == nil && sent == got
}

// Retyped turns an integer id into a string and a string of digits into an integer, since some
// peers echo an id in the other type. It returns nil for any other id.
func (id ID) Retyped() ID {
	text, quoted := rawjson.Value(id).Text()
	if !quoted {
		text = string(id)
	}
	if _, err := strconv.ParseInt(text, 10, 64); err != nil {
		return nil
	}
	if quoted {
		return ID(text)
	}
	return ID(rawjson.String(text))
}

func validID(v rawjson.Value) bool { return len(v) <= maxIDSize && (v.IsString() || v.IsNumber()) }
