package jsonrpc

import (
	"bytes"
	"errors"
	"fmt"
	"iter"

	"github.com/toolgate/toolgate/core/rawjson"
)

// MaxBatch is the most messages that one batch may hold.
const MaxBatch = 256

const blank = " \t\r\n"

// Parse reads one message and takes ownership of text. Its error is a [*Malformed].
//
// It refuses whatever two parsers could read differently: duplicate keys, an
// envelope key in another letter case, trailing data, and a message that is
// both a call and a response. Line breaks between tokens become spaces, so
// that no reader of lines can find a second message inside this one.
func Parse(text []byte) (Message, error) {
	if len(text) > MaxSize {
		return Message{}, sniff(text).TooLarge()
	}
	text = bytes.Trim(text, blank)
	m, err := scan(text)
	if err != nil {
		return Message{}, sniffBroken(text).malformed(CodeParse, err.Error())
	}
	if err := m.identify(); err != nil {
		bad := sniff(text).malformed(CodeInvalidRequest, err.Error())
		if len(m.envelope) == 2 && m.Body != nil && bad.ID != nil && bad.Kind == Response {
			bad.Foreign = false // it is a response that only lacks the jsonrpc member
		}
		return Message{}, bad
	}
	joinLines(text)
	return m, nil
}

// IsBatch reports whether text looks like an array of messages.
func IsBatch(text []byte) bool {
	return rawjson.Value(bytes.TrimLeft(text, blank)).IsArray()
}

// ParseAll reads one message or a batch of them, like [Parse].
func ParseAll(text []byte) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		if !IsBatch(text) {
			yield(Parse(text))
			return
		}
		members, err := SplitBatch(text)
		if err != nil {
			yield(Message{}, err)
			return
		}
		for _, member := range members {
			if !yield(Parse(member)) {
				return
			}
		}
	}
}

// SplitBatch returns a batch's members, each still to be parsed, so that a
// duplicate key fails that member alone. Its error is a [*Malformed].
func SplitBatch(text []byte) ([]rawjson.Value, error) {
	members, err := rawjson.Split(text, MaxBatch+1)
	switch {
	case err != nil:
		return nil, &Malformed{Code: CodeParse, Reason: err.Error(), Foreign: true}
	case len(members) == 0 || len(members) > MaxBatch:
		return nil, &Malformed{Code: CodeInvalidRequest, Reason: fmt.Sprintf("a batch holds 1 to %d messages", MaxBatch), Foreign: true}
	}
	return members, nil
}

// scan validates the text, and collects the members of the envelope and the body in the same pass.
func scan(text []byte) (Message, error) {
	const usualEnvelope, usualBody = 4, 3
	members := make(rawjson.Object, usualEnvelope+usualBody)
	m := Message{Raw: text}
	s := rawjson.NewScanner(text)
	if !s.AtObject() {
		s.Value()
		return m, s.Finish()
	}
	m.envelope, _ = s.Object(members[:0:usualEnvelope], func(member rawjson.Member) (value rawjson.Value) {
		if !s.AtObject() || !isBody(member) {
			return s.Value()
		}
		m.Body, value = s.Object(members[usualEnvelope:usualEnvelope], nil)
		return value
	})
	return m, s.Finish()
}

func isBody(m rawjson.Member) bool { return m.Is("params") || m.Is("result") || m.Is("error") }

func (m *Message) identify() error {
	if err := m.envelope.CheckUnambiguous("jsonrpc", "id", "method", "params", "result", "error"); err != nil {
		return err
	}
	if !m.envelope.Get("jsonrpc").Is("2.0") {
		return errors.New(`a message is an object with "jsonrpc":"2.0"`)
	}
	if id := m.envelope.Get("id"); validID(id) {
		m.ID = ID(id)
	} else if !id.IsNull() {
		return fmt.Errorf("an id is a string or a number of at most %d bytes", maxIDSize)
	}
	if m.envelope.Get("method") != nil {
		return m.identifyCall()
	}
	return m.identifyResponse()
}

func (m *Message) identifyCall() error {
	method, named := m.envelope.Get("method").Text()
	params := m.envelope.Get("params")
	switch {
	case !named:
		return errors.New("a method is a string")
	case m.envelope.Get("result") != nil || m.envelope.Get("error") != nil:
		return errors.New("a message with a method has no result or error")
	case !params.IsNull() && !params.IsObject():
		return errors.New("params is an object")
	case m.ID != nil:
		m.Kind = Request
	case m.envelope.Get("id") != nil:
		return errors.New("a request's id is not null")
	default:
		m.Kind = Notification
	}
	m.Method = method
	return nil
}

// identifyResponse accepts a null error beside a result, and the reverse. Servers that marshal
// one struct for both outcomes write that.
func (m *Message) identifyResponse() error {
	result, failure := m.envelope.Get("result"), m.envelope.Get("error")
	m.Kind, m.Failed = Response, failure.IsObject()
	switch {
	case m.envelope.Get("params") != nil:
		return errors.New("a message with params has a method")
	case m.Failed && result.IsNull():
		return nil
	case !failure.IsNull() || result == nil:
		return errors.New("a response has either a result or an error object")
	case m.ID == nil:
		return errors.New("a result has an id")
	}
	return nil
}

// joinLines replaces line breaks with spaces. The text must be valid JSON, where a raw line
// break can only be white space.
func joinLines(text []byte) {
	for _, lineBreak := range [...]byte{'\n', '\r'} {
		for rest := text; ; {
			at := bytes.IndexByte(rest, lineBreak)
			if at < 0 {
				break
			}
			rest[at], rest = ' ', rest[at+1:]
		}
	}
}
