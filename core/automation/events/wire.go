package events

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	extension = "io.modelcontextprotocol/events"

	listMethod         = "events/list"
	pollMethod         = "events/poll"
	streamMethod       = "events/stream"
	subscribeMethod    = "events/subscribe"
	unsubscribeMethod  = "events/unsubscribe"
	notificationPrefix = "notifications/events/"

	// maxCursor is the size of the largest cursor that is kept, in bytes.
	maxCursor = 16 << 10
)

// The error codes that terminate a feed in the Beta extension. In the earlier sketch of the
// protocol, each is higher by sketchOffset.
const (
	codeNotFound    = -32023
	codeForbidden   = -32024
	codeUnsupported = -32026
	sketchOffset    = 12
)

var errLongCursor = fmt.Errorf("the server's cursor has more than %d KiB", maxCursor>>10)

// terminatesFeed reports whether a failure terminates its feed, and whether the server may accept the
// feed again later.
func terminatesFeed(failure error) (ends, retryable bool) {
	refusal, ok := errors.AsType[*jsonrpc.Error](failure)
	if !ok {
		return false, false
	}
	switch refusal.Code {
	case codeNotFound, codeNotFound + sketchOffset:
		return true, true
	case codeUnsupported, codeUnsupported + sketchOffset:
		return true, refusal.Data.Get("reason").Is("schema_changed")
	case codeForbidden, codeForbidden + sketchOffset:
		return true, false
	}
	return false, false
}

// cursorSuspect reports whether the cursor, or the event after it, may have caused a failure.
func cursorSuspect(failure error) bool {
	refusal, refused := errors.AsType[*jsonrpc.Error](failure)
	return refused && refusal.Code == jsonrpc.CodeInvalidParams || isUnreadable(failure)
}

// isUnanswered reports whether a request failed without any answer from the server.
func isUnanswered(failure error) bool {
	_, refused := errors.AsType[*jsonrpc.Error](failure)
	return !refused && !isUnreadable(failure)
}

func isUnreadable(failure error) bool {
	_, malformed := errors.AsType[*jsonrpc.Malformed](failure)
	return malformed || errors.Is(failure, errLongCursor)
}

// errorIn reads the error member of a control message.
func errorIn(body rawjson.Object) *jsonrpc.Error {
	fields := body.Get("error").Object()
	code, _ := fields.Get("code").Int()
	message, _ := fields.Get("message").Text()
	return &jsonrpc.Error{Code: code, Message: message, Data: fields.Get("data")}
}

func describeRefusal(refusal *jsonrpc.Error) string {
	if reason := subscription.DeliveryErrors[knownReason(refusal.Data.Get("reason"))]; reason != "" {
		return fmt.Sprintf("the server could not use the callback (%s): check that the public address leads to this gateway", reason)
	}
	return "the server refused: " + cmp.Or(refusal.Message, "it gave no reason")
}

// knownReason returns v if it is one of the protocol's reasons for a failed delivery, and otherwise
// "".
func knownReason(v rawjson.Value) string {
	if reason, _ := v.Text(); subscription.DeliveryErrors[reason] != "" {
		return reason
	}
	return ""
}

func deliveryStatus(v rawjson.Value) *subscription.DeliveryStatus {
	if !v.IsObject() {
		return nil
	}
	fields := v.Object()
	return &subscription.DeliveryStatus{
		Active: string(fields.Get("active")) != "false", Throttled: fields.Get("throttled").IsTrue(),
		LastDelivery: parseTime(fields.Get("lastDeliveryAt")), FailedSince: parseTime(fields.Get("failedSince")),
		LastError: knownReason(fields.Get("lastError")),
	}
}

// parseTime returns the zero time if v is not a time, or is one that cannot be stored.
func parseTime(v rawjson.Value) time.Time {
	text, _ := v.Text()
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05"} {
		if t, err := time.Parse(layout, text); err == nil && t.UTC().Year() >= 0 && t.UTC().Year() <= 9999 {
			return t.UTC()
		}
	}
	return time.Time{}
}

// parseMillis reads a number of milliseconds, limited to most. It returns 0 unless v is a positive
// number.
func parseMillis(v rawjson.Value, most time.Duration) time.Duration {
	ms, _ := strconv.ParseFloat(string(v), 64)
	return time.Duration(min(max(ms, 0), float64(most.Milliseconds())) * float64(time.Millisecond))
}

// cursorIn returns the cursor in a body, or nil if it is missing or too long.
func cursorIn(body rawjson.Object) rawjson.Value {
	if cursor := body.Get("cursor"); !cursor.IsNull() && len(cursor) <= maxCursor {
		return slices.Clone(cursor)
	}
	return nil
}

// parseID reads an id that a server has chosen. It may be a number, or hold a lone surrogate.
func parseID(v rawjson.Value) string {
	text, ok := v.Text()
	if !ok && (v.IsNumber() || v.IsString()) {
		return string(v.Canonical())
	}
	return text
}

// digest hashes text from a server, so that it can be used in a key or a record.
func digest(parts ...string) string {
	sum := sha256.Sum256(rawjson.Encode(len(parts)))
	for _, part := range parts {
		sum = sha256.Sum256(append(sum[:], part...))
	}
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

func feedParams(f subscription.Feed) rawjson.Object {
	return rawjson.Object{}.With("name", rawjson.String(f.Name)).With("arguments", f.Arguments)
}

// eventParams returns the parameters of a request for a feed's events. Began is when the attempt
// began.
func (sr *Subscriber) eventParams(f subscription.Feed, from subscription.Position, began time.Time) rawjson.Object {
	cursor := from.Cursor
	if cursor == nil {
		cursor = rawjson.Value("null")
	}
	age := from.MaxAge(sr.Settings.MaxAge, began, sr.Now())
	return feedParams(f).With("cursor", cursor).With("maxAgeMs", rawjson.Int(age.Milliseconds()))
}
