package launch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

// world is one agent with a runtime that acts in this process.
type world struct {
	ports.Agents
	launcher  launch.Launcher
	log       memory.AuditLog
	owner     agent.Agent
	file      string
	isolation error
	folders   map[string]bool
	act       func(context.Context, ports.Job)
	jobs      []ports.Job // that were started
}

func scenario(t *testing.T, test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{owner: agent.Agent{Name: "nova"}, folders: map[string]bool{}, act: func(context.Context, ports.Job) {}}
		w.launcher = launch.Launcher{
			Vault: memory.NewVault(), Agents: w, Audit: &w.log, Folders: folders(w.folders), Runtimes: map[string]ports.Runtime{"claude": w},
			Isolation: func() error { return w.isolation }, Now: time.Now,
			Workspace: func(*agent.Agent) (launch.Workspace, error) {
				return launch.Workspace{Text: []byte(w.file), ParseRelay: commandline.Relays{}.Parse, Dir: "/work"}, nil
			},
		}
		test(t, w)
	})
}

func (w *world) Get(string) (*agent.Agent, error) { return &w.owner, nil }

func (*world) Capabilities() ports.RuntimeCapabilities {
	return ports.RuntimeCapabilities{ReadOnly: true}
}

func (w *world) Prepare(_ context.Context, job ports.Job) (ports.PreparedJob, error) {
	return ports.PreparedJob{Secrets: []secret.Text{secret.New("key-of-the-model")}, Run: func(ctx context.Context) (ports.Exit, error) {
		w.jobs = append(w.jobs, job)
		w.act(ctx, job)
		return ports.Exit{}, nil
	}}, nil
}

func (w *world) run(t *testing.T, request launch.Request) (launch.Run, error) {
	time.Sleep(time.Second)
	if request.Agent = "nova"; request.Prompt == "" {
		request.Prompt = "go"
	}
	return w.launcher.Run(t.Context(), request)
}

type folders map[string]bool

type folder struct {
	all folders
	id  string
}

func (f folders) Create(_ context.Context, id string) (ports.RunFolder, error) {
	f[id] = true
	return folder{f, id}, nil
}

func (f folders) RemoveAbandoned(context.Context) ([]string, error) {
	return slices.Collect(maps.Keys(f)), nil
}

func (folder) Paths() ports.RunPaths { return ports.RunPaths{} }

func (folder) Serve(ctx context.Context, _ int, _ func(string) (func(ports.Client), error)) {
	<-ctx.Done()
}

func (f folder) Remove() error {
	delete(f.all, f.id)
	return nil
}

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestWithoutIsolationARunIsRefusedUnlessTheAgentWaivesIt(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		w.isolation = errors.New("no namespaces")
		_, err := w.run(t, launch.Request{})
		if refusal, ok := errors.AsType[*launch.Refusal](err); !ok || refusal.Code != audit.IsolationUnavailable || !errors.Is(err, w.isolation) {
			t.Fatalf("got %v", err)
		}
		same(t, "audited", audit.IsolationUnavailable, w.log.Records()[0].Event)
		same(t, "starts", 0, len(w.jobs))
		w.owner.Isolation.Off = true
		run, _ := w.run(t, launch.Request{})
		same(t, "outcome", launch.Succeeded, run.Outcome)
	})
}

func TestARunsSessionCanChangeToTheToolSearch(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		var names []string
		w.act = func(ctx context.Context, job ports.Job) {
			session := job.Open(func(string, error) {})
			defer session.Close()
			for range 2 {
				for _, tool := range session.Call(ctx, jsonrpc.NewRequest(jsonrpc.NewID(), mcp.ListTools, nil)).Body.Get("tools").Elements() {
					names = append(names, string(tool.Get("name")))
				}
				session.UseToolSearch()
			}
		}
		_, err := w.run(t, launch.Request{})
		same(t, "error", nil, err)
		same(t, "tools", []string{`"search_tools"`, `"call_tool"`}, names)
		same(t, "the agent's own setting", false, w.owner.ToolSearch)
	})
}

func TestNothingStartsWithoutTheAuditLog(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		full := errors.New("the disk is full")
		w.log.Fail(full)
		_, err := w.run(t, launch.Request{})
		same(t, "fails with the log's error", true, errors.Is(err, full))
		same(t, "starts", 0, len(w.jobs))
	})
}

func TestThePromptsLimit(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		for prompt, fits := range map[string]bool{strings.Repeat("é", launch.MaxPrompt/2): true, strings.Repeat("x", launch.MaxPrompt+1): false, "\t\n": false} {
			run, err := w.run(t, launch.Request{Prompt: prompt})
			same(t, fmt.Sprint(len(prompt), " bytes fit"), fits, err == nil)
			same(t, "the record is small", true, len(run.Prompt) < 3<<10)
		}
		same(t, "bytes that the runtime got", launch.MaxPrompt, len(w.jobs[0].Prompt))
	})
}

func TestARunHasAnHourUnlessToldOtherwise(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		w.act = func(ctx context.Context, _ ports.Job) { <-ctx.Done() }
		for _, test := range []struct{ file, request, want time.Duration }{{0, 0, time.Hour}, {time.Minute, 0, time.Minute}, {time.Minute, 9 * time.Hour, 9 * time.Hour}} {
			w.owner.Run.Timeout = test.file
			run, _ := w.run(t, launch.Request{Timeout: test.request})
			same(t, "duration", test.want, run.Ended.Sub(run.Started))
			same(t, "outcome", launch.TimedOut, run.Outcome)
		}
	})
}

func TestTheEndOfTheOutputIsKeptWithoutTheModelsKey(t *testing.T) {
	const limit = 64 << 10
	scenario(t, func(t *testing.T, w *world) {
		for output, truncated := range map[string]bool{
			strings.Repeat("x", limit): false, strings.Repeat("x", limit+1): true,
			strings.Repeat("y", 9*limit) + "key-of-the-model" + strings.Repeat("x", limit-9): true,
		} {
			w.act = func(_ context.Context, job ports.Job) { _, _ = io.WriteString(job.Stderr, output) }
			var streamed strings.Builder
			run, _ := w.run(t, launch.Request{Stderr: &streamed})
			report, err := w.launcher.Show(t.Context(), run.ID)
			if err != nil || len(report.Text) != limit || report.Truncated != truncated || strings.Contains(report.Text, "model") || streamed.String() != output {
				t.Errorf("of %d bytes, %d are kept from %.20q on, truncated %t: %v", len(output), len(report.Text), report.Text, report.Truncated, err)
			}
		}
	})
}

func TestAnAgentKeepsItsLast200Runs(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		first, _ := w.run(t, launch.Request{Trigger: "event"})
		for n := 2; n <= 201; n++ {
			last, _ := w.run(t, launch.Request{})
			if n < 200 {
				continue
			}
			runs, _ := w.launcher.List(t.Context(), "nova")
			report, err := w.launcher.Show(t.Context(), first.ID)
			same(t, "runs", 200, len(runs))
			same(t, "the newest", last.ID, runs[0].ID)
			same(t, "the first is gone", n == 201, errors.Is(err, launch.ErrUnknown))
			same(t, "it has its trigger", n == 200, report.Trigger == "event")
		}
	})
}

func TestWhichOfAWorkspacesEntriesJoinARun(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		entries := []string{`"S0":{"command":"x"}`}
		for i := range 65 {
			entries = append(entries, fmt.Sprintf(`"s%d":{"command":"x"}`, i))
		}
		w.file = `{"mcpServers":{` + strings.Join(entries, ",") + `}}`
		_, _ = w.run(t, launch.Request{})
		_, _ = w.run(t, launch.Request{Lane: policy.Explore})
		w.owner.StrictPinning = true
		run, _ := w.run(t, launch.Request{})
		same(t, "servers in the normal lane, the read-only one and under strict pinning",
			[]int{64, 0, 0}, []int{len(w.jobs[0].Servers), len(w.jobs[1].Servers), len(w.jobs[2].Servers)})
		same(t, "one that differs only in case joins", false, slices.Contains(w.jobs[0].Servers, "s0"))
		same(t, "notes", 21, len(run.Notes))
	})
}

func TestEntriesSaysHowEachStandsToTheGate(t *testing.T) {
	entries, err := launch.Workspace{ParseRelay: commandline.Relays{}.Parse, Dir: "/work", Environ: []string{"KNOWN=known"}, Text: []byte(`{"mcpServers":{ // with a comment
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
	same(t, "error", nil, err)
	var got []string
	for _, e := range entries {
		words := []string{e.Name, string(e.Kind)}
		if e.Command != nil {
			words = append(words, e.Command.Dir, e.Command.Program)
			for _, arg := range e.Command.Args {
				words = append(words, arg.Reveal())
			}
		}
		same(t, e.Name+" says why it has no command", e.Command == nil, e.Obstacle != "")
		got = append(got, strings.Join(words, " "))
	}
	same(t, "entries", []string{
		"plain ungated /work node known default", "needy ungated", "url remote", "ws remote", "remote remote",
		"ours gated", "scoped gated", "wrapped gated /work node inner.js", "twice gated", "off inert", "empty inert",
	}, got)

	for text, readable := range map[string]bool{
		"": true, "\r\n": true, "{}": true, `{"mcpServers":{}}`: true, "words": false, "[]": false, `{"mcpServers":[]}`: false, `{"mcpServers":{`: false,
	} {
		_, err := launch.Workspace{Text: []byte(text)}.Entries()
		same(t, fmt.Sprintf("%q is readable", text), readable, err == nil)
	}
}
