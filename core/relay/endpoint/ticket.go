package endpoint

import (
	"crypto/sha256"
	"encoding/base64"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

const (
	// maxTicket bounds the handshake in a session id, which must fit into a header that proxies accept.
	maxTicket = 2 << 10
	// nonceLength is the length of the random start of a session id.
	nonceLength = 16
	// maxTombstones is the least number of deleted sessions that are remembered.
	maxTombstones = 8192
)

// newTicket returns a session id that holds the handshake, so that any gateway can repeat it.
// It is sealed for the route's token and server. A handshake that is too large is left out,
// and such a session cannot be opened again once it has been closed.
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

// readTicket returns the params of initialize from a route's session id, if it holds them, and
// whether the id was issued for this route.
func (h *Hub) readTicket(r Route) (params rawjson.Value, issued bool) {
	sealed, err := base64.RawURLEncoding.Strict().DecodeString(r.Session)
	if err == nil {
		sealed, err = h.ticketSealer(r).Open(sealed, []byte(r.Server))
	}
	params, _ = rawjson.Parse(sealed) // whoever holds the token could have sealed anything
	return params, err == nil
}

// ticketSealer derives its key from the token, which every gateway sees in the request and none stores.
func (h *Hub) ticketSealer(r Route) ports.Sealer {
	return h.config.NewSealer(sha256.Sum256([]byte("mcp session " + r.Token.Reveal())))
}

// tombstones are the ids of the sessions that clients have deleted most recently.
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
