package jsonrpc

import (
	"crypto/rand"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/toolgate/toolgate/core/rawjson"
)

// maxIDSize bounds the ids that are kept while their requests run.
const maxIDSize = 1024

// ID is a request's id as it was written: a JSON string or number.
type ID []byte

var (
	// ownPrefix keeps our ids apart from a client's, and from those of another
	// Toolgate further along.
	ownPrefix = sync.OnceValue(func() string { return "toolgate-" + rand.Text()[:10] + "-" })
	ownCount  atomic.Uint64
)

// NewID returns an id for a request of Toolgate's own.
func NewID() ID {
	return ID(rawjson.String(ownPrefix() + strconv.FormatUint(ownCount.Add(1), 10)))
}

// Key is the same for all spellings of a string id, and differs between 1 and "1".
func (id ID) Key() string {
	if v := rawjson.Value(id); v.IsString() {
		text, _ := v.Text()
		return `"` + text
	}
	return string(id)
}

// Rounds reports whether echoed is what a peer that holds numbers as doubles
// would make of id.
func (id ID) Rounds(echoed ID) bool {
	sent, err := strconv.ParseFloat(string(id), 64)
	got, echoErr := strconv.ParseFloat(string(echoed), 64)
	return err == nil && echoErr == nil && sent == got
}

func validID(v rawjson.Value) bool { return len(v) <= maxIDSize && (v.IsString() || v.IsNumber()) }
