package dashboard

import (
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
