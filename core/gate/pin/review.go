package pin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/gate/injection"
)

// Review is a definition that awaits a person.
type Review struct {
	// ID names exactly this definition.
	ID     string `json:"id"`
	Agent  string `json:"agent"`
	Server string `json:"server"`
	Tool   string `json:"tool"`
	// New is set if no definition of this tool has been accepted.
	New bool `json:"new"`
	// Held is set if the tool is hidden and refused meanwhile.
	Held bool `json:"held"`
	// ClaimsSafer is set if the tool keeps an earlier, stricter effect meanwhile.
	ClaimsSafer bool `json:"claims_safer"`
	// Listed is set if the server's last listing has this text.
	Listed bool `json:"listed"`
	// Reasons are the injection scan's.
	Reasons     []injection.Reason `json:"reasons"`
	Differences []Difference       `json:"differences"`
	// Shown is set once a person has been shown this review.
	Shown bool `json:"-"`
	// Stored is the digest of the whole definition.
	Stored Digest `json:"-"`
}

// ShortID is how much of a review's id is enough to name it.
const ShortID = 8

// SplitByShown splits reviews into those that a person may accept without being shown
// them first, and those that arrived after they last looked. Someone who has
// looked at none is taken at their word.
func SplitByShown(reviews []Review) (seen, unseen []Review) {
	looked := slices.ContainsFunc(reviews, func(r Review) bool { return r.Shown })
	for _, r := range reviews {
		if looked && !r.Shown {
			unseen = append(unseen, r)
		} else {
			seen = append(seen, r)
		}
	}
	return seen, unseen
}

// SelectReviews picks the reviews that names stand for, split as by [SplitByShown]. A name is a
// tool, SERVER.TOOL or an id, and must not fit several reviews that were seen.
func SelectReviews(reviews []Review, names []string) (seen, unseen []Review, err error) {
	allSeen, allUnseen := SplitByShown(reviews)
	for _, name := range names {
		others := func(r Review) bool {
			return name != r.Tool && name != r.Server+"."+r.Tool && (len(name) < ShortID || !strings.HasPrefix(r.ID, name))
		}
		known, fresh := slices.DeleteFunc(slices.Clone(allSeen), others), slices.DeleteFunc(slices.Clone(allUnseen), others)
		if len(known)+len(fresh) == 0 {
			return nil, nil, fmt.Errorf("no change of %q awaits review: `toolgate tools review` shows what does", name)
		}
		if len(known) > 1 {
			var ids strings.Builder
			for _, r := range known {
				fmt.Fprintf(&ids, "\n  %s (server %s of agent %s)", r.ID, r.Server, r.Agent)
			}
			return nil, nil, fmt.Errorf("%q fits several changes: name one by its id%s", name, &ids)
		}
		seen, unseen = append(seen, known...), append(unseen, fresh...)
	}
	return seen, unseen, nil
}
