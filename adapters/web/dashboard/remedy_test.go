package dashboard

import (
	"io/fs"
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

func TestAPageGivesACommandOnlyForWhatNoPageCanDo(t *testing.T) {
	for want, remedy := range map[string]problem.Remedy{
		"COMMAND (only a terminal can do that)":                problem.Do("restore", problem.Restore, ""),
		"allow it by entering /a under “Folders to only read”": problem.Do("allow it", problem.ConfineServer, "", "docs").Set("add", "").Set("read_folder", "/a"),
		"": problem.Advise("name its file").Set("token_file", ""),
	} {
		if got := wordRemedy(remedy, "COMMAND"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
