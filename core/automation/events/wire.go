package events

import (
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

	listMethod        = "events/list"
	pollMethod        = "events/poll"
	streamMethod      = "events/stream"
	subscribeMethod   = "events/subscribe"
	unsubscribeMethod = "events/unsubscribe"
	notificationKind  = "notifications/events/"

	// MaxCursor is the size of the largest cursor that is kept, in bytes.
	MaxCursor = 16 << 10
)

// The refusals that end a feed, by the Beta extension's codes. The sketch has each sketchOffset higher.
const (
	codeNotFound    = -32023
	codeForbidden   = -32024
	codeUnsupported = -32026
	sketchOffset    = 12
)

var errLongCursor = fmt.Errorf("the server's cursor has more than %d KiB", MaxCursor>>10)

// ending reports whether a failure ends its feed, and whether the server may take the name again.
func ending(failure error) (ends, revivable bool) {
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

// snag reports whether the cursor, or the event after it, may have caused a failure.
func snag(failure error) bool {
	refusal, refused := errors.AsType[*jsonrpc.Error](failure)
	return refused && refusal.Code == jsonrpc.CodeInvalidParams || unreadable(failure)
}

func unreadable(failure error) bool {
	_, malformed := errors.AsType[*jsonrpc.Malformed](failure)
	return malformed || errors.Is(failure, errLongCursor)
}

// refusalIn reads the error member of a control message.
func refusalIn(body rawjson.Object) *jsonrpc.Error {
	fields := body.Get("error").Object()
	code, _ := fields.Get("code").Int()
	message, _ := fields.Get("message").Text()
	return &jsonrpc.Error{Code: code, Message: message, Data: fields.Get("data")}
}

func describe(refusal *jsonrpc.Error) string {
	if reason := knownReason(refusal.Data.Get("reason")); reason != "" {
		return fmt.Sprintf("the server could not use the callback (%s): check that the public address leads to this gateway", reason)
	}
	return fmt.Sprintf("the server refused with code %d: %s", refusal.Code, refusal.Message)
}

// knownReason returns v if it is one of the protocol's words for a failed delivery.
func knownReason(v rawjson.Value) string {
	reasons := []string{"connection_refused", "timeout", "tls_error", "http_4xx", "http_5xx", "challenge_failed"}
	if at := slices.IndexFunc(reasons, v.Is); at >= 0 {
		return reasons[at]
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
		LastDelivery: instant(fields.Get("lastDeliveryAt")), FailedSince: instant(fields.Get("failedSince")),
		LastError: knownReason(fields.Get("lastError")),
	}
}

// instant is zero for what is no time, or none that can be stored.
func instant(v rawjson.Value) time.Time {
	text, _ := v.Text()
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05"} {
		if t, err := time.Parse(layout, text); err == nil && t.UTC().Year() >= 0 && t.UTC().Year() <= 9999 {
			return t.UTC()
		}
	}
	return time.Time{}
}

// span reads milliseconds, and gives 0 for what is no positive number.
func span(v rawjson.Value, most time.Duration) time.Duration {
	ms, _ := strconv.ParseFloat(string(v), 64)
	return time.Duration(min(max(ms, 0), float64(most.Milliseconds())) * float64(time.Millisecond))
}

// cursorIn returns nil if there is none to keep.
func cursorIn(body rawjson.Object) rawjson.Value {
	if cursor := body.Get("cursor"); !cursor.IsNull() && len(cursor) <= MaxCursor {
		return slices.Clone(cursor)
	}
	return nil
}

// identifier reads an id of the server's, which may be a number or hold a lone surrogate.
func identifier(v rawjson.Value) string {
	text, ok := v.Text()
	if !ok && (v.IsNumber() || v.IsString()) {
		return string(v.Canonical())
	}
	return text
}

// digest stands for a peer's text in a key or a record.
func digest(parts ...string) string {
	sum := sha256.Sum256(rawjson.Encode(len(parts)))
	for _, part := range parts {
		sum = sha256.Sum256(append(sum[:], part...))
	}
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

func named(f subscription.Feed) rawjson.Object {
	return rawjson.Object{}.With("name", rawjson.String(f.Name)).With("arguments", f.Arguments)
}

// params are those of a request for a feed's events, in an attempt that began then.
func (sr *Subscriber) params(f subscription.Feed, from subscription.Position, began time.Time) rawjson.Object {
	cursor := from.Cursor
	if cursor == nil {
		cursor = rawjson.Value("null")
	}
	age := from.MaxAge(sr.Settings.MaxAge, began, sr.Now())
	return named(f).With("cursor", cursor).With("maxAgeMs", rawjson.Int(age.Milliseconds()))
}
