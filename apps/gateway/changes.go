package gateway

import (
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/core/pinning"
	"github.com/toolgate/toolgate/core/plaintext"
	"github.com/toolgate/toolgate/core/rawjson"
)

func shortID(r pinning.Review) string { return r.ID[:pinning.ShortID] }

func headline(r pinning.Review) string {
	what := "has changed"
	if r.New {
		what = "is new"
	}
	return fmt.Sprintf("%s of agent %s %s (%s)", plaintext.Line(r.Server+"."+r.Tool), r.Agent, what, shortID(r))
}

func describeReview(r pinning.Review) string {
	text := headline(r) + "\n"
	if r.Held {
		text += "  It is hidden and refused until you accept it.\n"
	}
	if r.ClaimsSafer {
		text += "  It claims to be safer than before, and keeps its earlier effect until you accept it.\n"
	}
	if !r.Listed {
		text += "  The server's last listing does not have this definition.\n"
	}
	return text + describeChange(r)
}

// describeChange starts each line of the server's with a sign of ours, so that
// none can pass for one of Toolgate's.
func describeChange(r pinning.Review) string {
	var out strings.Builder
	for _, reason := range r.Reasons {
		fmt.Fprintf(&out, "  The injection scan found: %s\n", reason)
	}
	value := func(sign string, v rawjson.Value) {
		for line := range strings.Lines(plaintext.JSON(v)) {
			fmt.Fprintf(&out, "    %s %s\n", sign, strings.TrimSuffix(line, "\n"))
		}
	}
	for _, difference := range r.Differences {
		names := make([]string, len(difference.Path))
		for i, quoted := range difference.Path {
			names[i] = string(quoted[1 : len(quoted)-1])
		}
		fmt.Fprintf(&out, "  .%s\n", plaintext.Line(strings.Join(names, ".")))
		value("-", difference.Before)
		value("+", difference.After)
	}
	return out.String()
}
