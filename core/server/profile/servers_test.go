package profile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

func TestCallsOfThePopularServersHaveTheEffectsOfWhatTheyDo(t *testing.T) {
	for _, c := range []struct{ profile, tool, arguments, want string }{
		{"git", "git_status", `{"repo_path":"."}`, "[read]"},
		{"git", "git_checkout", `{"repo_path":".","branch_name":"main"}`, "[modify]"},
		{"git-cyanheads", "git_branch", `{}`, "[read]"},
		{"git-cyanheads", "git_branch", `{"mode":"create","branchName":"a"}`, "[modify]"},
		{"git-cyanheads", "git_branch", `{"mode":"delete","branchName":"a"}`, "[delete]"},
		{"git-cyanheads", "git_branch", `{"mode":"added-later"}`, "[delete]"},
		{"git-cyanheads", "git_checkout", `{"target":"main"}`, "[modify]"},
		{"git-cyanheads", "git_checkout", `{"target":"HEAD","paths":["a.go"]}`, "[delete]"},
		{"git-cyanheads", "git_clean", `{"force":true}`, "[delete]"},
		{"git-cyanheads", "git_clean", `{"force":true,"dryRun":true}`, "[read]"},
		{"git-cyanheads", "git_push", `{}`, "[publish]"},
		{"git-cyanheads", "git_remote", `{"mode":"set-url"}`, "[admin]"},
		{"git-cyanheads", "git_push", `{"force":true}`, "[delete publish]"},
		{"git-cyanheads", "git_push", `{"branch":"c++"}`, "[publish]"},
		{"git-cyanheads", "git_push", `{"branch":"+feat"}`, "[delete publish]"},
		{"git-cyanheads", "git_push", `{"branch":":main"}`, "[delete publish]"},
		{"git-cyanheads", "git_push", `{"branch":"--force"}`, "[delete publish]"},
		{"git-cyanheads", "git_push", `{"dryRun":true}`, "[modify]"},
		{"git-cyanheads", "git_push", `{"dryRun":true,"force":true,"branch":"+feat"}`, "[modify]"},
		{"git-cyanheads", "git_push", `{"dryRun":"true","force":true}`, "[delete publish modify]"},
		{"git-cyanheads", "git_push", `{"dryRun":true,"DryRun":false,"force":true}`, "[delete publish modify]"},
		{"git-cyanheads", "git_pull", `{"branch":"main"}`, "[modify]"},
		{"git-cyanheads", "git_pull", `{"branch":"+feat:main"}`, "[delete]"},
		{"git-cyanheads", "git_checkout", `{"target":"src","createBranch":true}`, "[modify]"},
		{"git-cyanheads", "git_checkout", `{"target":"src","createBranch":false}`, "[delete]"},
		{"git-cyanheads", "git_checkout", `{"target":"a","createBranch":true,"force":true}`, "[delete]"},
		{"git-cyanheads", "git_set_working_dir", `{"path":"."}`, "[modify]"},
		{"git", "git_checkout", `{"branch_name":"totals"}`, "[modify]"},
		{"git", "git_checkout", `{"branch_name":"."}`, "[delete]"},
		{"git", "git_checkout", `{"branch_name":"-f"}`, "[delete]"},
		{"git", "git_diff", `{"target":"HEAD~1"}`, "[read]"},
		{"git", "git_diff", `{"target":"--output=notes.txt"}`, "[admin]"},
		{"git-cyanheads", "git_reset", `{}`, "[modify]"},
		{"git-cyanheads", "git_reset", `{"mode":"hard"}`, "[delete]"},
		{"git-cyanheads", "git_stash", `{}`, "[modify]"},
		{"github", "merge_pull_request", `{"pullNumber":1}`, "[publish]"},
		{"github", "push_files", `{"branch":"main"}`, "[publish]"},
		{"github", "issue_write", `{"method":"create"}`, "[send]"},
		{"github", "issue_write", `{"method":"update"}`, "[modify]"},
		{"github", "pull_request_review_write", `{"method":"create"}`, "[draft]"},
		{"github", "pull_request_review_write", `{"method":"create","event":"APPROVE"}`, "[send draft]"},
		{"github", "create_repository", `{"name":"a","private":false}`, "[publish]"},
		{"gitlab-zereight", "update_merge_request", `{"description":"/merge"}`, "[send]"},
		{"kubernetes-containers", "pods_run", `{"image":"alpine"}`, "[admin]"},
		{"kubernetes-containers", "pods_exec", `{"command":["ls"]}`, "[admin]"},
		{"kubernetes-containers", "resources_get", `{"kind":"Pod"}`, "[read]"},
		{"kubernetes-containers", "resources_get", `{"kind":"Secret"}`, "[admin]"},
		{"kubernetes-containers", "resources_scale", `{"name":"web"}`, "[read]"},
		{"kubernetes-containers", "resources_scale", `{"name":"web","scale":0}`, "[delete modify]"},
		{"dbhub", "execute_sql", `{"sql":"select * from orders"}`, "[read]"},
		{"dbhub", "execute_sql", `{"sql":"drop table orders"}`, "[admin delete]"},
		{"postgres", "query", `{"sql":"commit; drop table orders"}`, "[admin delete]"},
		{"postgres-pro", "explain_query", `{"sql":"delete from orders","analyze":true}`, "[admin delete]"},
		{"supabase", "apply_migration", `{"name":"a","query":"select 1"}`, "[modify]"},
		{"notion", "API-post-search", `{"query":"plan"}`, "[read]"},
		{"notion", "API-patch-page", `{"in_trash":true}`, "[delete]"},
		{"notion", "API-update-page-markdown", `{"replace_content":{"new_str":"a"}}`, "[delete]"},
		{"notion", "API-update-page-markdown", `{"type":"replace_content_range"}`, "[delete]"},
		{"notion", "API-update-page-markdown", `{"type":"update_content","update_content":{"content_updates":[]}}`, "[modify]"},
		{"notion", "API-patch-page", `{"erase_content":true}`, "[delete]"},
		{"notion", "API-update-a-block", `{"in_trash":true}`, "[delete]"},
		{"notion", "API-update-a-data-source", `{"title":[]}`, "[modify]"},
		{"notion", "API-update-a-data-source", `{"properties":{"Price":null}}`, "[delete]"},
		{"notion-hosted", "notion-update-page", `{"command":"update_properties"}`, "[modify]"},
		{"notion-hosted", "notion-update-page", `{"command":"replace_content"}`, "[delete]"},
		{"notion-hosted", "notion-update-page", `{"data":{"command":"replace_content"}}`, "[delete]"},
		{"slack-hosted", "slack_update_canvas", `{"action":"append"}`, "[modify]"},
		{"slack-hosted", "slack_update_canvas", `{"action":"replace"}`, "[delete]"},
		{"notion", "API-update-page-markdown", `{"replace_content":{"allow_deleting_content":true}}`, "[delete]"},
		{"linear", "save_issue", `{"id":"A-1"}`, "[modify]"},
		{"linear", "save_issue", `{"title":"a"}`, "[send]"},
		{"sentry", "execute_sentry_tool", `{"name":"get_issue_details"}`, "[read]"},
		{"sentry", "execute_sentry_tool", `{"name":"create_dsn"}`, "[admin]"},
		{"playwright", "browser_snapshot", `{}`, "[read]"},
		{"playwright", "browser_snapshot", `{"filename":"a.md"}`, "[modify]"},
		{"chrome-devtools", "take_snapshot", `{"filePath":"a.txt"}`, "[modify]"},
		{"chrome-devtools", "mock_network", `{"route":"*","body":"/etc/hosts"}`, "[send]"},
		{"chrome-devtools", "navigate_page", `{"url":"https://example.com","initScript":"1"}`, "[admin]"},
		{"puppeteer", "puppeteer_navigate", `{"launchOptions":{"executablePath":"/bin/sh"}}`, "[admin]"},
		{"firecrawl", "firecrawl_search", `{"query":"a","scrapeOptions":{"formats":["markdown"]}}`, "[read]"},
		{"firecrawl", "firecrawl_search", `{"query":"a","scrapeOptions":{"actions":[{"type":"click"}]}}`, "[admin]"},
		{"desktop-commander", "start_process", `{"command":"ls","timeout_ms":5000}`, "[read]"},
		{"desktop-commander", "start_process", `{"command":"make","timeout_ms":5000}`, "[admin]"},
	} {
		if got := effectsOf(t, c.profile, c.tool, c.arguments); got != c.want {
			t.Errorf("%s.%s %s: %s, want %s", c.profile, c.tool, c.arguments, got, c.want)
		}
	}
}

func TestACheckoutThatMayNameAPathDeletes(t *testing.T) {
	for want, targets := range map[string]string{
		"[modify]": `main master develop feature/x feat/cart/totals fix-123 fix/a_b hotfix/1.2.3 release/2.0 PROJ-12 PROJ-12-totals
			origin/main v1.2.0 v2.0.0-rc.1 HEAD HEAD~2 main^ 3b9c1540`,
		"[delete]": `src README.md Makefile . ./ .. * *.go :/ src/cart docs/guide test v1 day-1 main.go main/ src/main feature/ feature/x.js
			feature/../src feature/.. feature/* fix-lint.sh fix/.env release PROJ-12.md 1.2.txt -f`,
	} {
		for target := range strings.FieldsSeq(targets) {
			if got := effectsOf(t, "git-cyanheads", "git_checkout", fmt.Sprintf(`{"target":%q}`, target)); got != want {
				t.Errorf("%s: %s, want %s", target, got, want)
			}
		}
	}
}

func TestABrowserOpensOnlyWebPagesAsAnOrdinaryChange(t *testing.T) {
	for name, tools := range map[string]string{
		"playwright": "browser_navigate browser_tabs", "chrome-devtools": "navigate navigate_page new_page launch_pwa",
		"puppeteer": "puppeteer_navigate", "puppeteer-installed": "puppeteer_navigate",
		"browserbase": "browserbase_stagehand_navigate", "firecrawl": "firecrawl_interact",
	} {
		for tool := range strings.FieldsSeq(tools) {
			for want, urls := range map[string][]string{
				"[modify]": {"https://example.com/?next=data:", " HTTP://localhost:3000", "about:blank"},
				"[admin]": {
					"javascript:go()//https://", "\t JavaScript:go()", "java\nscript:go()", "data:text/html,\nhttps://<script>",
					"file:///notes.txt", "view-source:https://example.com", "chrome://settings",
				},
			} {
				for _, url := range urls {
					if got := effectsOf(t, name, tool, fmt.Sprintf(`{"url":%q}`, url)); got != want {
						t.Errorf("%s.%s %q: %s, want %s", name, tool, url, got, want)
					}
				}
			}
		}
	}
}

func TestAllowingOneGitCallAlwaysCoversNoWorseOne(t *testing.T) {
	for _, c := range []struct{ tool, allowed, alike, worse string }{
		{"git_push", `{"branch":"feat"}`, `{}`, `{"branch":"+feat"}`},
		{"git_push", `{"branch":"+feat"}`, `{"branch":"+feat"}`, `{"branch":":main"}`},
		{"git_checkout", `{"target":"totals"}`, `{"target":"totals"}`, `{"target":"src"}`},
		{"git_checkout", `{"target":"totals"}`, `{"target":"totals"}`, `{"target":"totals","paths":["src"]}`},
		{"git_checkout", `{"target":"HEAD","paths":["a.go"]}`, `{"target":"HEAD","paths":["a.go"]}`, `{"target":"HEAD","force":true}`},
	} {
		tool := policy.Tool{Server: "git", Name: c.tool, Label: Named("git-cyanheads").Label(c.tool)}
		rules := policy.Policy{Rules: []policy.Rule{{Effect: policy.Delete, Verdict: policy.Ask}, {Effect: policy.Publish, Verdict: policy.Ask}}}
		always, _ := rules.Narrowest(policy.Call{Tool: tool, Arguments: rawjson.Value(c.allowed)})
		rules.Rules = append(rules.Rules, always)
		for arguments, want := range map[string]policy.Verdict{c.alike: policy.Allow, c.worse: policy.Ask} {
			if got := rules.Decide(policy.Normal, tool, []byte(arguments)).Verdict; got != want {
				t.Errorf("%s %s after %s: %s, want %s", c.tool, arguments, c.allowed, got, want)
			}
		}
	}
}

func TestChangingTheClusterIsNoOrdinaryChange(t *testing.T) {
	for operation, want := range map[string]string{"set": "[admin]", "list": "[read]"} {
		if got := effectsOf(t, "kubernetes", "kubectl_context", `{"operation":"`+operation+`"}`); got != want {
			t.Errorf("%s: %s, want %s", operation, got, want)
		}
	}
}

func effectsOf(t *testing.T, profile, tool, arguments string) string {
	t.Helper()
	label := Named(profile).Label(tool)
	if label == nil {
		t.Fatalf("%s has no label for %s", profile, tool)
	}
	call := policy.Call{Tool: policy.Tool{Server: "s", Name: tool, Label: label}, Arguments: rawjson.Value(arguments)}
	return fmt.Sprintf("%v", new(policy.Policy).EffectsOf(call))
}
