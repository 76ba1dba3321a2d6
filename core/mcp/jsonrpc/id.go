package jsonrpc

import (
	"math/rand/v2"
	"strconv"
	"sync/atomic"

	"github.com/toolgate/toolgate/core/rawjson"
)

// maxIDSize bounds the ids that are kept while their requests run.
const maxIDSize = 1024

// ID is a request's id as it was written: a JSON string or number.
type ID []byte

// Our own ids are integers from firstOwnID up to twice that. Some servers decode
// only integers, and some only those of 32 bits. Clients count from 0 or 1, or
// use the time in milliseconds, which lies above the range.
const firstOwnID = 1 << 30

var (
	// ownStart keeps our ids apart from those of another Toolgate further along.
	ownStart = rand.Uint32()
	ownCount atomic.Uint32
)

// NewID returns an id for a request of Toolgate's own.
func NewID() ID {
	return strconv.AppendUint(nil, uint64(firstOwnID+(ownStart+ownCount.Add(1))%firstOwnID), 10)
}

// Key is the same for all spellings of a string id, and differs between 1 and "1".
func (id ID) Key() string {
	if v := rawjson.Value(id); v.IsString() {
		text, _ := v.Text()
		return `"` + text
	}
	return string(id)
}

// RoundsTo reports whether echoed is what a peer that holds numbers as doubles
// would make of id.
func (id ID) RoundsTo(echoed ID) bool {
	sent, err := strconv.ParseFloat(string(id), 64)
	got, echoErr := strconv.ParseFloat(string(echoed), 64)
	return err == nil && echoErr == nil && sent == got
}

// Retyped returns the integer that a peer has made a string of, or the reverse.
// It returns nil for any other id.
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
