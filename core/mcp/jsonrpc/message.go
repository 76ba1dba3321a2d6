// Package jsonrpc reads and writes JSON-RPC 2.0 messages as raw bytes.
//
// A parsed [Message] points into the text that it arrived as and is sent on as
// that same text. An edit makes a new message, in which every value that the
// edit did not touch is still byte for byte the same.
package jsonrpc

import "github.com/toolgate/toolgate/core/rawjson"

// MaxSize is the size of the largest message, in bytes.
const MaxSize = 64 << 20

// Kind says what a message is. The zero Kind means that nobody can tell.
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
		return m.enveloped(envelope)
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
	return m.enveloped(m.envelope.With(m.bodyName(), body.Value()))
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
	return m.enveloped(m.envelope.With("id", rawjson.Value(id)))
}

func (m Message) enveloped(envelope rawjson.Object) Message {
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

// Reply receives what comes back for one request. Its functions may block,
// which holds up the sender: that is how a slow reader causes back-pressure.
type Reply struct {
	// Related gets the notifications and requests that arrive on this request's
	// own stream, where the transport has such a thing. If it is nil they go to
	// the connection's receiver like any others.
	Related func(Message)
	// Done is called exactly once, with the response, which may be a JSON-RPC
	// error, or else with the reason why there is none.
	Done func(Message, error)
}
