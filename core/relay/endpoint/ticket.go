package endpoint

import (
	"crypto/sha256"
	"encoding/base64"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

const (
	// maxTicket bounds the handshake in an id, which proxies must let through as a header.
	maxTicket = 2 << 10
	// nonceLength is how much of an id is random.
	nonceLength = 16
	// maxTombstones is how many deleted sessions are remembered at the least.
	maxTombstones = 8192
)

// newTicket returns a session id from which any gateway can repeat the
// handshake. It is sealed for the route's token and server. A handshake that is
// too large is left out, and the session then ends with its gateway's memory of it.
func (h *Hub) newTicket(r Route, initialize jsonrpc.Message) string {
	params := initialize.Body.Without("_meta")
	if client := params.Get("clientInfo"); client.IsObject() {
		params = params.With("clientInfo", client.Object().Without("icons", "description").Value())
	}
	handshake := params.Value()
	if len(handshake) > maxTicket {
		handshake = nil
	}
	return base64.RawURLEncoding.EncodeToString(h.ticketSealer(r).Seal(handshake, []byte(r.Server)))
}

// readTicket returns the params of the initialize that a route's session began with, if its id has them.
func (h *Hub) readTicket(r Route) (params rawjson.Value, issued bool) {
	box, err := base64.RawURLEncoding.Strict().DecodeString(r.Session)
	if err == nil {
		box, err = h.ticketSealer(r).Open(box, []byte(r.Server))
	}
	params, _ = rawjson.Parse(box) // whoever holds the token could have sealed anything
	return params, err == nil
}

// ticketSealer's key comes from the token, which every gateway is shown and none has stored.
func (h *Hub) ticketSealer(r Route) ports.Sealer {
	return h.config.NewSealer(sha256.Sum256([]byte("mcp session " + r.Token.Reveal())))
}

// tombstones are the latest ids that clients have deleted.
type tombstones struct {
	newer, older map[[nonceLength]byte]bool
}

func nonceOf(id string) (nonce [nonceLength]byte) {
	copy(nonce[:], id)
	return nonce
}

func (t *tombstones) add(id string) {
	if t.newer == nil || len(t.newer) >= maxTombstones {
		t.newer, t.older = map[[nonceLength]byte]bool{}, t.newer
	}
	t.newer[nonceOf(id)] = true
}

func (t *tombstones) has(id string) bool { return t.newer[nonceOf(id)] || t.older[nonceOf(id)] }
