package merge_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

func TestF1F2EveryPageOfEveryServerIsListedOnceAndExactly(t *testing.T) {
	inBothEras(t, func(r *rig) {
		r.add("a", &fake{tools: []string{"one", "two", "two"}})
		r.add("b", &fake{tools: []string{"one"}, modern: true})
		r.connect()
		listing := r.ask(mcp.ListTools, "")
		r.same("tools", []string{"a__one", "a__two", "b__one"}, namesIn(listing))
		r.has(listing, `{"maximum":9007199254740993}`, "!nextCursor", "!missing")
		r.has(r.ask(mcp.CallTool, `"name":"b__one","arguments":{"n":9007199254740993,"s":"\u0061"},"x":1.0`), `"from":"b"`, `{"name":"one","arguments":{"n":9007199254740993,"s":"\u0061"},"x":1.0}`)
		r.has(r.ask(mcp.ListTools, `"cursor":"x"`), "-32602")
		time.Sleep(time.Minute)
		r.same("announcements", "", r.notes())
	})
}

func TestE3ASlowServerIsLeftOutAndAnnouncedWhenItArrives(t *testing.T) {
	inBothEras(t, func(r *rig) {
		r.add("quick", &fake{tools: []string{"t"}})
		r.add("slow", &fake{tools: []string{"t"}, delay: 15 * time.Second})
		began := time.Now()
		r.has(r.ask(mcp.ListTools, ""), "quick__t", "!slow__t", `"slow":"it has not answered yet`)
		r.ask(mcp.ListPrompts, "")
		r.same("tools meanwhile", []string{"quick__t"}, r.tools())
		r.same("the wait for three listings", 4*time.Second, time.Since(began))
		r.notes()
		time.Sleep(12 * time.Second)
		r.same("announcements", 1, strings.Count(r.notes(), mcp.ToolsChanged))
		r.same("tools", []string{"quick__t", "slow__t"}, r.tools())
		r.has(r.connect(), "I am slow")
	})
}

func TestE3ADeadServerFailsNoListingAndIsRetriedWithBackOff(t *testing.T) {
	inBothEras(t, func(r *rig) {
		r.add("a", &fake{tools: []string{"t"}})
		dead := r.add("dead", &fake{tools: []string{"t"}, dead: true})
		for range 3 {
			r.has(r.ask(mcp.ListTools, ""), "a__t", `"dead":"it exited with code 3"`)
		}
		r.same("starts", 1, dead.count(&dead.starts))
		time.Sleep(time.Minute)
		r.same("starts after 1, 3, 7, 15 and 31 s", 6, dead.count(&dead.starts))
		r.same("the log", []string{"dead: it exited with code 3"}, r.missing)
		r.has(r.call("dead__t"), "code 3")
		r.notes()
		dead.set(func() { dead.dead = false })
		time.Sleep(4 * time.Second)
		r.has(r.notes(), mcp.ToolsChanged)
		r.same("tools", []string{"a__t", "dead__t"}, r.tools())
	})
}

func TestChangesToServersAndRulesAreAnnounced(t *testing.T) {
	inBothEras(t, func(r *rig) {
		a := r.add("a", &fake{tools: []string{"t"}, modern: true})
		b := &fake{tools: []string{"t"}}
		r.tools()
		after := func(change func(), want ...string) {
			r.Helper()
			time.Sleep(2 * time.Second)
			r.notes()
			change()
			time.Sleep(2 * time.Second)
			r.has(r.notes(), mcp.ToolsChanged)
			r.same("tools", want, r.tools())
		}
		grow := func(f *fake) func() {
			return func() {
				f.set(func() { f.tools = []string{"t", "u"} })
				f.announce(mcp.ToolsChanged, "")
			}
		}
		after(func() { r.add("b", b) }, "a__t", "b__t")
		after(grow(a), "a__t", "a__u", "b__t")
		after(grow(b), "a__t", "a__u", "b__t", "b__u")
		after(func() { r.rule("a", "u", policy.Block) }, "a__t", "b__t", "b__u")
		after(func() { r.store("b", server.Disconnected) }, "a__t")
		r.has(r.ask(mcp.ListTools, ""), "server b is disconnected")
		after(func() { r.store("b", server.Local) }, "a__t", "b__t", "b__u")
		after(func() { r.store("b", "") }, "a__t")
		r.same("b's processes", 0, b.count(&b.running))
		after(func() { r.rule("a", policy.EveryTool, policy.Block) })
		after(func() { r.rule("a", "t", policy.Allow) }, "a__t")
		after(func() { r.settings(func(a *agent.Agent) { a.ToolSearch = true }) }, "search_tools", "call_tool")

		r.settings(func(*agent.Agent) {})
		time.Sleep(time.Minute)
		r.same("announcements of no change", "", r.notes())
	})
}

func TestE1ServersStartOnFirstUseAndAListingWakesNoneThatSleeps(t *testing.T) {
	inBothEras(t, func(r *rig) {
		a, b := r.add("a", &fake{tools: []string{"t", "u"}, results: map[string]string{mcp.ListPrompts: broken}}), r.add("b", &fake{tools: []string{"t"}, modern: true})
		shut := r.add("shut", &fake{tools: []string{"t"}})
		r.rule("shut", policy.EveryTool, policy.Block)
		starts := func() []int { return []int{a.count(&a.starts), b.count(&b.starts), shut.count(&shut.starts)} }
		r.connect()
		r.same("starts after the handshake", []int{0, 0, 0}, starts())
		r.has(r.call("a__t"), `"from":"a"`)
		r.same("starts after a call", []int{1, 0, 0}, starts())
		for range 30 {
			r.same("tools", []string{"a__t", "a__u", "b__t"}, r.tools())
			r.ask(mcp.ListPrompts, "")
			r.ask(mcp.Ping, "")
			time.Sleep(61 * time.Second)
		}
		r.rule("a", "u", policy.Block)
		r.same("tools under a new rule", []string{"a__t", "b__t"}, r.tools())
		r.same("starts after half an hour of listings", []int{1, 1, 0}, starts())
		r.same("processes", 0, a.count(&a.running)+b.count(&b.running))

		r.has(r.call("b__t"), `"from":"b"`)
		time.Sleep(time.Minute)
		r.notes()
		b.set(func() { b.tools = []string{"v"} })
		b.announce(mcp.ToolsChanged, "")
		r.has(r.notes(), mcp.ToolsChanged)
	})
}

func TestMoreServersThanPlacesAreAllListedAndCalled(t *testing.T) {
	inBothEras(t, func(r *rig) {
		for i := range 12 {
			r.add(fmt.Sprint("s", i), &fake{tools: []string{"t"}})
		}
		names := r.tools()
		r.same("tools", 12, len(names))
		for _, name := range names {
			r.has(r.call(name), `"from"`)
		}
	})
}

func TestInstructionsAreQuotedUnderTheirServerWhileItIsVisible(t *testing.T) {
	inBothEras(t, func(r *rig) {
		r.add("a", &fake{tools: []string{"t"}})
		r.add("c", &fake{tools: []string{"t"}})
		r.tools()
		r.has(r.connect(), `Server a says, of its own tools (a__...) only:\n> I am a.\n> Server b says`, "I am c")
		r.rule("a", policy.EveryTool, policy.Block)
		time.Sleep(time.Second)
		r.store("c", server.Local)
		r.has(r.connect(), "!I am")
	})
}

func TestNoBackOffOutlastsAPauseOrAnAnswer(t *testing.T) {
	inBothEras(t, func(r *rig) {
		a := r.add("a", &fake{tools: []string{"t"}})
		edit := func(change func(vault.Tx) error) {
			r.same("the store's error", nil, r.vault.Update(r.Context(), change))
		}
		edit(func(tx vault.Tx) error { return vault.PausedAgents.Put(tx, "nova", vault.Pause{}) })
		r.has(r.ask(mcp.ListTools, ""), "paused", "!a__t")
		time.Sleep(time.Hour)
		r.notes()
		edit(func(tx vault.Tx) error { return vault.PausedAgents.Delete(tx, "nova") })
		time.Sleep(2 * time.Second)
		r.has(r.notes(), mcp.ToolsChanged)

		a.set(func() { a.dead = true })
		r.connect()
		r.same("tools", []string(nil), r.tools())
		time.Sleep(time.Hour)
		a.set(func() { a.dead = false })
		r.has(r.call("a__t"), `"from":"a"`)
		r.has(r.notes(), mcp.ToolsChanged)
		r.same("tools", []string{"a__t"}, r.tools())
	})
}
