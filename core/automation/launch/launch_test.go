package launch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

// fixture is a launcher for one agent. It is also the runtime, which runs in this process.
type fixture struct {
	ports.Agents
	launcher  launch.Launcher
	log       memory.AuditLog
	owner     agent.Agent
	file      string
	isolation error
	folders   map[string]bool
	onRun     func(context.Context, ports.Job)
	jobs      []ports.Job // the jobs that were started
}

func withFixture(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{owner: agent.Agent{Name: "nova"}, folders: map[string]bool{}, onRun: func(context.Context, ports.Job) {}}
		f.launcher = launch.Launcher{
			Vault: memory.NewVault(), Agents: f, Audit: &f.log, Folders: folders(f.folders), Runtimes: map[string]ports.Runtime{"claude": f},
			Isolation: func() error { return f.isolation }, Now: time.Now,
			Workspace: func(*agent.Agent) (launch.Workspace, error) {
				return launch.Workspace{Text: []byte(f.file), ParseRelay: commandline.Relays{}.Parse, Dir: "/project"}, nil
			},
		}
		test(t, f)
	})
}

func (f *fixture) Get(string) (*agent.Agent, error) { return &f.owner, nil }

func (*fixture) Capabilities() ports.RuntimeCapabilities {
	return ports.RuntimeCapabilities{ReadOnly: true}
}

func (f *fixture) Prepare(_ context.Context, job ports.Job) (ports.PreparedJob, error) {
	return ports.PreparedJob{Secrets: []secret.Text{secret.New("key-of-the-model")}, Run: func(ctx context.Context) (ports.Exit, error) {
		f.jobs = append(f.jobs, job)
		f.onRun(ctx, job)
		return ports.Exit{}, nil
	}}, nil
}

func (f *fixture) run(t *testing.T, request launch.Request) (launch.Run, error) {
	time.Sleep(time.Second)
	if request.Agent = "nova"; request.Prompt == "" {
		request.Prompt = "go"
	}
	return f.launcher.Run(t.Context(), request)
}

type folders map[string]bool

// foldersMu guards the folders while one run ends and another goroutine looks for it.
var foldersMu sync.Mutex

type folder struct {
	all folders
	id  string
}

func (f folders) Create(_ context.Context, id string) (ports.RunFolder, error) {
	foldersMu.Lock()
	defer foldersMu.Unlock()
	f[id] = true
	return folder{f, id}, nil
}

func (f folders) RemoveAbandoned(context.Context) ([]string, error) {
	foldersMu.Lock()
	defer foldersMu.Unlock()
	return slices.Collect(maps.Keys(f)), nil
}

func (folder) Paths() ports.RunPaths { return ports.RunPaths{} }

func (folder) Serve(ctx context.Context, _ int, _ func(string) (func(ports.Client), error)) {
	<-ctx.Done()
}

func (f folder) Remove() error {
	foldersMu.Lock()
	defer foldersMu.Unlock()
	delete(f.all, f.id)
	return nil
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestWithoutIsolationARunIsRefusedUnlessTheAgentWaivesIt(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.isolation = errors.New("no namespaces")
		_, err := f.run(t, launch.Request{})
		if refusal, ok := errors.AsType[*launch.Refusal](err); !ok || refusal.Code != audit.IsolationUnavailable || !errors.Is(err, f.isolation) {
			t.Fatalf("got %v", err)
		}
		equal(t, "audited", audit.IsolationUnavailable, f.log.Records()[0].Event)
		equal(t, "starts", 0, len(f.jobs))
		f.owner.Isolation.Off = true
		run, _ := f.run(t, launch.Request{})
		equal(t, "outcome", launch.Succeeded, run.Outcome)
	})
}

func TestARunsSessionCanChangeToTheToolSearch(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		var names []string
		f.onRun = func(ctx context.Context, job ports.Job) {
			session := job.Open(func(string, error) {})
			defer session.Close()
			for range 2 {
				for _, tool := range session.Call(ctx, jsonrpc.NewRequest(jsonrpc.NewID(), mcp.ListTools, nil)).Body.Get("tools").Elements() {
					names = append(names, string(tool.Get("name")))
				}
				session.UseToolSearch()
			}
		}
		_, err := f.run(t, launch.Request{})
		equal(t, "error", nil, err)
		equal(t, "tools", []string{`"search_tools"`, `"call_tool"`}, names)
		equal(t, "the agent's own setting", false, f.owner.ToolSearch)
	})
}

func TestNothingStartsWithoutTheAuditLog(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		full := errors.New("the disk is full")
		f.log.Fail(full)
		_, err := f.run(t, launch.Request{})
		equal(t, "fails with the log's error", true, errors.Is(err, full))
		equal(t, "starts", 0, len(f.jobs))
	})
}

func TestAPromptMustHaveTextAndAtMostOneMiB(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		for prompt, fits := range map[string]bool{strings.Repeat("é", launch.MaxPrompt/2): true, strings.Repeat("x", launch.MaxPrompt+1): false, "\t\n": false} {
			run, err := f.run(t, launch.Request{Prompt: prompt})
			equal(t, fmt.Sprint(len(prompt), " bytes fit"), fits, err == nil)
			equal(t, "the record is small", true, len(run.Prompt) < 3<<10)
		}
		equal(t, "bytes that the runtime got", launch.MaxPrompt, len(f.jobs[0].Prompt))
	})
}

func TestARunHasAnHourUnlessToldOtherwise(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.onRun = func(ctx context.Context, _ ports.Job) { <-ctx.Done() }
		for _, test := range []struct{ file, request, want time.Duration }{{0, 0, time.Hour}, {time.Minute, 0, time.Minute}, {time.Minute, 9 * time.Hour, 9 * time.Hour}} {
			f.owner.Run.Timeout = test.file
			run, _ := f.run(t, launch.Request{Timeout: test.request})
			equal(t, "duration", test.want, run.Ended.Sub(run.Started))
			equal(t, "outcome", launch.TimedOut, run.Outcome)
		}
	})
}

func TestTheEndOfTheOutputIsKeptWithoutTheModelsKey(t *testing.T) {
	const limit = 64 << 10
	withFixture(t, func(t *testing.T, f *fixture) {
		for output, truncated := range map[string]bool{
			strings.Repeat("x", limit): false, strings.Repeat("x", limit+1): true,
			strings.Repeat("y", 9*limit) + "key-of-the-model" + strings.Repeat("x", limit-9): true,
		} {
			f.onRun = func(_ context.Context, job ports.Job) { _, _ = io.WriteString(job.Stderr, output) }
			var streamed strings.Builder
			run, _ := f.run(t, launch.Request{Stderr: &streamed})
			report, err := f.launcher.Show(t.Context(), run.ID)
			if err != nil || len(report.Text) != limit || report.Truncated != truncated || strings.Contains(report.Text, "model") || streamed.String() != output {
				t.Errorf("of %d bytes, %d are kept from %.20q on, truncated %t: %v", len(output), len(report.Text), report.Text, report.Truncated, err)
			}
		}
	})
}

func TestAnAgentKeepsItsLast200Runs(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		first, _ := f.run(t, launch.Request{Trigger: "event"})
		for n := 2; n <= 201; n++ {
			last, _ := f.run(t, launch.Request{})
			if n < 200 {
				continue
			}
			runs, _ := f.launcher.List(t.Context(), "nova")
			report, err := f.launcher.Show(t.Context(), first.ID)
			equal(t, "runs", 200, len(runs))
			equal(t, "the newest", last.ID, runs[0].ID)
			equal(t, "the first is gone", n == 201, errors.Is(err, launch.ErrUnknown))
			equal(t, "it has its trigger", n == 200, report.Trigger == "event")
		}
	})
}

func TestWorkspaceEntriesJoinOnlyNormalRunsAndOnlyUpToALimit(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		entries := []string{`"S0":{"command":"x"}`}
		for i := range 65 {
			entries = append(entries, fmt.Sprintf(`"s%d":{"command":"x"}`, i))
		}
		f.file = `{"mcpServers":{` + strings.Join(entries, ",") + `}}`
		_, _ = f.run(t, launch.Request{})
		_, _ = f.run(t, launch.Request{Lane: policy.Explore})
		f.owner.StrictPinning = true
		run, _ := f.run(t, launch.Request{})
		equal(t, "servers in the normal lane, the explore lane and under strict pinning",
			[]int{64, 0, 0}, []int{len(f.jobs[0].Servers), len(f.jobs[1].Servers), len(f.jobs[2].Servers)})
		equal(t, "one that differs only in case joins", false, slices.Contains(f.jobs[0].Servers, "s0"))
		equal(t, "notes", 21, len(run.Notes))
	})
}

func TestEntriesAreClassifiedByHowTheyReachTheGate(t *testing.T) {
	entries, err := launch.Workspace{ParseRelay: commandline.Relays{}.Parse, Dir: "/project", Environ: []string{"KNOWN=known"}, Text: []byte(`{"mcpServers":{ // with a comment
		"plain":   {"command":"node","args":["${KNOWN}","${OTHER:-default}"]},
		"needy":   {"command":"node","args":["${OTHER}"]},
		"url":     {"type":"http","url":"https://mcp.example.com/${OTHER}"},
		"ws":      {"type":"ws","url":"wss://mcp.example.com"},
		"remote":  {"command":"npx","args":["mcp-remote","https://mcp.example.com"]},
		"ours":    {"command":"/opt/tg","args":["bridge","--agent","a","--server","s","--home","/h"]},
		"scoped":  {"command":"/opt/tg","args":["proxy","--spawn-scoped","--server","s"]},
		"wrapped": {"command":"toolgate","args":["proxy","--server","s","--","node","inner.js"]},
		"twice":   {"command":"toolgate","args":["proxy","--server","s","--","toolgate","bridge","--server","s"]},
		"off":     {"command":"node","disabled":true},
		"empty":   {}}}`)}.Entries()
	equal(t, "error", nil, err)
	var got []string
	for _, e := range entries {
		words := []string{e.Name, string(e.Kind)}
		if e.Command != nil {
			words = append(words, e.Command.Dir, e.Command.Program)
			for _, arg := range e.Command.Args {
				words = append(words, arg.Reveal())
			}
		}
		equal(t, e.Name+" says why it has no command", e.Command == nil, e.Obstacle != "")
		got = append(got, strings.Join(words, " "))
	}
	equal(t, "entries", []string{
		"plain ungated /project node known default", "needy ungated", "url remote", "ws remote", "remote remote",
		"ours gated", "scoped gated", "wrapped gated /project node inner.js", "twice gated", "off inactive", "empty inactive",
	}, got)

	for text, readable := range map[string]bool{
		"": true, "\r\n": true, "{}": true, `{"mcpServers":{}}`: true, "words": false, "[]": false, `{"mcpServers":[]}`: false, `{"mcpServers":{`: false,
	} {
		_, err := launch.Workspace{Text: []byte(text)}.Entries()
		equal(t, fmt.Sprintf("%q is readable", text), readable, err == nil)
	}
}

// changeDuringRun makes the next run change the store, as another process would, and then wait to be
// stopped.
func (f *fixture) changeDuringRun(t *testing.T, change func(vault.Tx) error) {
	f.onRun = func(ctx context.Context, _ ports.Job) {
		if err := f.launcher.Vault.Update(ctx, change); err != nil {
			t.Error(err)
		}
		<-ctx.Done()
	}
}

func TestAPauseStopsARunAndRefusesTheNext(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.changeDuringRun(t, func(tx vault.Tx) error { return vault.PausedAgents.Put(tx, "nova", vault.Pause{}) })
		run, err := f.run(t, launch.Request{})
		equal(t, "outcome", launch.Stopped, run.Outcome)
		equal(t, "says why", true, err == nil && run.StoppedByPause())
		equal(t, "in time", true, run.Ended.Sub(run.Started) <= agent.PauseCheckInterval)

		_, err = f.run(t, launch.Request{})
		equal(t, "refused as paused", true, errors.Is(err, agent.ErrPaused))
		equal(t, "starts", 1, len(f.jobs))
	})
}

func TestARemovedAgentsRunStopsAndLeavesNoRecord(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.changeDuringRun(t, func(tx vault.Tx) error { return vault.Remove(tx, server.ID{Agent: "nova"}) })
		run, _ := f.run(t, launch.Request{})
		equal(t, "outcome", launch.Stopped, run.Outcome)
		left, err := f.launcher.List(t.Context(), "")
		equal(t, "none is left", true, err == nil && len(left) == 0)
	})
}

func TestARunsNotesKeepTheirRemediesAndItsReasonStaysTrueAfterAResume(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.file = `{"mcpServers":{"far":{"url":"https://mcp.example.com"}}}`
		f.changeDuringRun(t, func(tx vault.Tx) error { return vault.PausedAgents.Put(tx, "nova", vault.Pause{}) })
		run, _ := f.run(t, launch.Request{})
		report, err := f.launcher.Show(t.Context(), run.ID)
		equal(t, "error", nil, err)
		const (
			note   = "far of the workspace's .mcp.json is left out: a url entry cannot be gated: connect it"
			reason = "the run was stopped, because its agent was paused at the time"
		)
		equal(t, "the stored texts", []string{note, reason}, append(report.Notes, report.Reason))
		equal(t, "the terminal's texts",
			[]string{note + " with `toolgate connect far URL --agent nova`", reason},
			append(report.DescribeNotes(commandline.WordRemedy), commandline.Describe(report.Err())))
	})
}

func TestAnotherProcessCanStopARun(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.onRun = func(ctx context.Context, _ ports.Job) { <-ctx.Done() }
		other, started := f.launcher, make(chan string)
		go func() { _, _ = f.run(t, launch.Request{Started: func(run launch.Run) { started <- run.ID }}) }()
		id := <-started
		run, err := other.Stop(t.Context(), id, "ada")
		equal(t, "the record", "<nil> stopped ada the run was stopped, because ada asked for that", fmt.Sprint(err, " ", run.Outcome, " ", run.StoppedBy, " ", run.Reason))
		_, err = other.Stop(t.Context(), id, "ada")
		equal(t, "a second time", "run "+id+" has ended already", fmt.Sprint(err))
		_, err = other.Stop(t.Context(), "nothing", "ada")
		equal(t, "an unknown run", true, errors.Is(err, launch.ErrUnknown))
	})
}

func TestARunWhoseServersAreAllDisconnectedFailsWithoutStartingItsRuntime(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		store := func(name string, status server.Status) {
			record := server.Record{ID: server.ID{Agent: "nova", Name: name}, Status: status}
			equal(t, "stored", nil, f.launcher.Vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Servers.Put(tx, record.Key(), record) }))
		}
		store("crm", server.NeedsSignIn)
		run, _ := f.run(t, launch.Request{})
		equal(t, "outcome and starts", "failed 0", fmt.Sprint(run.Outcome, " ", len(f.jobs)))
		equal(t, "says why and what to do", true, strings.Contains(run.Reason, "none of its servers: server crm needs a new sign-in") && len(run.Remedies) == 1)
		store("notes", server.Connected)
		run, _ = f.run(t, launch.Request{})
		equal(t, "with one of two", "succeeded 1", fmt.Sprint(run.Outcome, " ", len(run.Notes)))
	})
}

func TestARunLeavesOutADisabledServerAndDoesNotMissIt(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.file = `{"mcpServers":{"crm":{"command":"x"}}}` // The workspace must not stand in for it.
		record := server.Record{ID: server.ID{Agent: "nova", Name: "crm"}, Status: server.Disabled}
		equal(t, "stored", nil, f.launcher.Vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Servers.Put(tx, record.Key(), record) }))
		run, _ := f.run(t, launch.Request{})
		equal(t, "outcome and servers", "succeeded 0", fmt.Sprint(run.Outcome, " ", len(f.jobs[0].Servers)))
	})
}

func TestARunLeavesOutAServerThatWasTakenFromAClient(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.file = `{"mcpServers":{"crm":{"command":"toolgate","args":["bridge","--agent","nova","--server","crm"]}}}` // The agent can write this.
		record := server.Record{ID: server.ID{Agent: "nova", Name: "crm"}, Status: server.Connected, FromClient: true}
		equal(t, "stored", nil, f.launcher.Vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Servers.Put(tx, record.Key(), record) }))
		run, _ := f.run(t, launch.Request{})
		equal(t, "outcome and servers", "succeeded 0", fmt.Sprint(run.Outcome, " ", len(f.jobs[0].Servers)))
	})
}

func TestARunThatLosesItsServersToAPauseIsStoppedAndHasNotFailed(t *testing.T) {
	for paused, want := range map[bool]launch.Status{false: launch.Failed, true: launch.Stopped} {
		withFixture(t, func(t *testing.T, f *fixture) {
			f.file = `{"mcpServers":{"notes":{"command":"x"}}}`
			f.launcher.Confined = func(*agent.Agent) ports.Dial { return nil }
			f.launcher.Gate = func(server.ID, *server.Record) (gate.Config, error) { return gate.Config{}, errors.New("refused") }
			f.onRun = func(ctx context.Context, job ports.Job) {
				synctest.Wait() // The run's own check for a pause has just been made.
				if paused {
					equal(t, "stored", nil, f.launcher.Vault.Update(ctx, func(tx vault.Tx) error { return vault.PausedAgents.Put(tx, "nova", vault.Pause{}) }))
				}
				session := job.Open(func(string, error) {})
				defer session.Close()
				session.Call(ctx, jsonrpc.NewRequest(jsonrpc.NewID(), mcp.ListTools, nil))
			}
			run, _ := f.run(t, launch.Request{})
			equal(t, run.Reason, want, run.Outcome)
		})
	}
}
