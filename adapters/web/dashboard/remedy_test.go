package dashboard

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/problem"
)

func TestARemedyLinksOnlyToPagesThatTheCallerMayOpen(t *testing.T) {
	err := problem.New(problem.Conflict, "no").With(
		problem.Advise("choose another name"),
		problem.Do("hand it over", problem.HandOverServer, "nova", "a/b"),
		problem.Do("remove it", problem.RemoveServer, "nova", "a/b"),
		problem.Do("restore", problem.Restore, ""),
		problem.Do("search", problem.SearchRegistry, ""))
	for role, want := range map[accounts.Role][]string{
		accounts.Admin:  {"/servers/nova/a%2Fb", "/marketplace"},
		accounts.Member: {"/marketplace"},
	} {
		var paths []string
		v := &request{Caller: accounts.Local("ada")}
		v.Caller.Role = role
		for _, l := range v.remedyLinks(err) {
			paths = append(paths, l.Path)
		}
		if diff := cmp.Diff(want, paths); diff != "" {
			t.Errorf("%v: %s", role, diff)
		}
	}
}

func TestEachControlThatARemedyNamesIsOnAPage(t *testing.T) {
	names, _ := fs.Glob(files, "templates/*.html")
	var all strings.Builder
	for _, name := range names {
		text, _ := files.ReadFile(name)
		all.Write(text)
	}
	for _, labels := range []map[string]string{fieldOf, checkboxOf} {
		for parameter, label := range labels {
			if !strings.Contains(all.String(), `"`+label+`"`) {
				t.Errorf("no control of %s has the label %q", parameter, label)
			}
		}
	}
}

func TestAPageWordsARemedyAsItsControls(t *testing.T) {
	for want, remedy := range map[string]problem.Remedy{
		"restore (on the gateway's machine)":                   problem.Do("restore", problem.Restore, "", "FILE").Set("replace", ""),
		"allow it by entering /a under “Folders to only read”": problem.Do("allow it", problem.ConfineServer, "", "docs").Set("add", "").Set("read_folder", "/a"),
		"": problem.Advise("name its file").Set("token_file", ""),
	} {
		if got := wordRemedy(remedy); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

const repository = "../../../"

// eachString calls visit with every string literal in the Go files under a path of the repository, other than tests.
func eachString(t *testing.T, root string, visit func(file, text string)) {
	t.Helper()
	err := filepath.WalkDir(repository+root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				text, _ := strconv.Unquote(literal.Value) // The parser has checked it.
				visit(strings.TrimPrefix(filepath.ToSlash(path), repository), text)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryActionHasAPageOrAReason(t *testing.T) {
	withoutPage := map[problem.Action]string{
		problem.Serve:        "a page is only there while a gateway runs",
		problem.Restore:      "it needs a file of the machine, and works when the gateway does not",
		problem.SetUpClient:  "it edits the files of whoever runs the command",
		problem.RunProgram:   "it is no use case",
		problem.ListSignIns:  "only a bridge meets it, and a bridge is started from a command line",
		problem.ForgetSignIn: "as ListSignIns",
	}
	source, err := os.ReadFile(repository + "core/problem/remedy.go")
	declared := regexp.MustCompile(`Action = "(\w+)"`).FindAllSubmatch(source, -1)
	if err != nil || len(declared) < len(sectionOf) {
		t.Fatalf("found %d actions: %v", len(declared), err)
	}
	for _, match := range declared {
		remedy := problem.Do("do it", problem.Action(match[1]), "nova", "docs").Set("some_option", "")
		if hasPage := linkTo(remedy).Path != ""; hasPage == (withoutPage[remedy.Action] != "") {
			t.Errorf("%s must be in either sectionOf or withoutPage", remedy.Action)
		}
		if text := wordRemedy(remedy); commandOrFlag.MatchString(text) {
			t.Errorf("%s is worded as %q", remedy.Action, text)
		}
	}
}

var (
	// commandOrFlag matches one of Toolgate's commands, a quoted command line, or a flag.
	commandOrFlag = regexp.MustCompile("(?:^|[\\s`>])toolgate [a-z]+|`[a-z]+ [^`]*`|(?:^|[\\s`(>])--[a-z]")
	// prose tells a message from a list of flags or a pattern.
	prose = regexp.MustCompile(`(?:^| )[A-Za-z]{2,} [a-z]{2,} [a-z]+\b`)
)

// mayNameCommands says why the messages of some files may name a command or a flag.
var mayNameCommands = map[string]string{
	"they are about a server's own command, which a person types into a form or a client's config": `adapters/registry/packages/ core/registry/scan/
		core/registry/install/packages.go core/registry/manifest/command.go core/server/sandbox/reach.go core/server/sandbox/explain.go`,
	"only a command shows them":                                      `adapters/safehttp/extrahttp/ adapters/runtimes/socket.go apps/home/backups.go apps/home/storage.go`,
	"they go to a log, a notice or an agent":                         `adapters/notify/ apps/home/sandboxes.go`,
	"they are no messages, but words to match or to write to a file": `adapters/runtimes/grok.go adapters/registry/registrycache/ core/registry/launcher.go`,
}

func TestNoMessageThatAPageCanShowWordsACommandOrAFlag(t *testing.T) {
	excused := strings.Fields(strings.Join(slices.Collect(maps.Values(mayNameCommands)), " "))
	for _, root := range []string{"core", "ports", "adapters", "apps/home"} {
		eachString(t, root, func(file, text string) {
			if prose.MatchString(text) && commandOrFlag.MatchString(text) && !slices.ContainsFunc(excused, func(prefix string) bool { return strings.HasPrefix(file, prefix) }) {
				t.Errorf("%s says %q: give the problem a remedy, which each interface words its own way", file, text)
			}
		})
	}
}

func TestNoTemplateWordsACommandOrAFlag(t *testing.T) {
	terminal := regexp.MustCompile(`(?i)\bterminal\b|command line`)
	names, _ := fs.Glob(files, "templates/*.html")
	for _, name := range names {
		text, _ := files.ReadFile(name)
		if found := slices.Concat(commandOrFlag.FindAll(text, -1), terminal.FindAll(text, -1)); found != nil {
			t.Errorf("%s says %q", name, found)
		}
	}
}
