package endpoint

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/mcp"
)

func TestAStreamThatIsNotOpenYetIsKept32SmallMessages(t *testing.T) {
	run(t, func(r *rig) {
		nova := r.session(r.nova())
		padding := 64<<10 - len(notification(mcp.ToolsChanged, `{"n":"00"}`).Raw)
		says := func(n, padding int) {
			r.targets[0].says(mcp.ToolsChanged, fmt.Sprintf(`{"n":"%02d%s"}`, n, strings.Repeat("x", padding)))
		}
		says(99, padding+1)
		var want []string
		for n := range 33 {
			says(n, padding)
			want = append(want, fmt.Sprintf(`"n":"%02d`, n))
		}
		r.gets(r.listen(nova), slices.Delete(want, 32, 33)...)
	})
}
