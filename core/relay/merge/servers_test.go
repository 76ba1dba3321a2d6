package merge_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/relay/merge"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

func TestOnlyTheAgentsOwnChangesAlterItsRevision(t *testing.T) {
	run(t, false, func(r *testClient) {
		var last uint64
		moved := func() bool {
			servers, err := r.config.Servers(r.Context())
			r.wantEqual("the servers' error", nil, err)
			before := last
			last = servers.Revision
			return last != before
		}
		join := func(agent string) {
			r.wantEqual("the store's error", nil, r.vault.Update(r.Context(), func(tx vault.Tx) error {
				id := server.ID{Agent: agent, Name: "b"}
				if err := vault.Servers.Put(tx, id.Key(), server.Record{ID: id}); err != nil {
					return err
				}
				return vault.PausedAgents.Put(tx, agent, vault.Pause{})
			}))
		}
		r.add("a", &fakeServer{tools: []string{"t"}})
		r.wantEqual("moved by a server", true, moved())
		r.tools()
		r.wantEqual("moved by its pins", true, moved())
		join("rex")
		r.wantEqual("moved by another agent", false, moved())
		join("nova")
		r.wantEqual("moved by its own", true, moved())
	})
}

func TestAmongAThousandMergersEachPollsEveryTenSeconds(t *testing.T) {
	run(t, false, func(r *testClient) {
		var readings atomic.Int64
		stored := r.config.Servers
		r.config.Servers = func(ctx context.Context) (merge.AgentServers, error) {
			readings.Add(1)
			return stored(ctx)
		}
		r.config.Pollers = new(atomic.Int64)
		r.config.Pollers.Store(999)
		r.connect()
		r.tools()
		readings.Store(0)
		time.Sleep(65 * time.Second)
		r.wantEqual("readings", int64(6), readings.Load())
	})
}

func TestAListingUnderAPauseStartsNoServerThatWasInUse(t *testing.T) {
	inBothEras(t, func(r *testClient) {
		a := r.add("a", &fakeServer{tools: []string{"t"}})
		r.tools()
		r.wantEqual("the store's error", nil, r.vault.Update(r.Context(), func(tx vault.Tx) error { return vault.PausedAgents.Put(tx, "nova", vault.Pause{}) }))
		r.has(r.ask(mcp.ListTools, ""), "paused", "!a__t")
		time.Sleep(time.Second)
		r.wantEqual("processes", 0, a.count(&a.running))
	})
}

func TestAnIdleServerIsLeftOutDuringAPauseAndAnnouncedAfterIt(t *testing.T) {
	inBothEras(t, func(r *testClient) {
		r.add("a", &fakeServer{tools: []string{"t"}})
		r.tools()
		time.Sleep(2 * idleTimeout)
		r.wantEqual("the store's error", nil, r.vault.Update(r.Context(), func(tx vault.Tx) error { return vault.PausedAgents.Put(tx, "nova", vault.Pause{}) }))
		r.has(r.ask(mcp.ListTools, ""), "paused", "!a__t")
		r.takeMessages()
		r.wantEqual("the store's error", nil, r.vault.Update(r.Context(), func(tx vault.Tx) error { return vault.PausedAgents.Delete(tx, "nova") }))
		time.Sleep(2 * time.Second)
		r.has(r.takeMessages(), mcp.ToolsChanged)
		r.wantEqual("tools", []string{"a__t"}, r.tools())
	})
}
