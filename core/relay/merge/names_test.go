package merge

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/server"
)

func TestF3NamesAreSafeAndLeadBackToTheirOwnServerAndTool(t *testing.T) {
	random, safe := rand.New(rand.NewPCG(1, 2)), regexp.MustCompile(`^[A-Za-z][\w-]{0,47}$`)
	word := func(parts ...string) (w string) {
		for range 1 + random.IntN(5) {
			w += parts[random.IntN(len(parts))]
		}
		return w
	}
	var members []*member
	for len(members) < 100 {
		if name := word("a", "s", "1", "_", "-", "longer-than-that"); server.CheckName("server", name) == nil && find(members, name) == nil {
			members = append(members, &member{name: name, prefix: prefixOf(name)})
		}
	}
	taken := map[string]string{}
	for range 20_000 {
		m, other := members[random.IntN(len(members))], members[random.IntN(len(members))]
		tool := word("a", "_", "__", ".", "é", "1", other.prefix, other.name, digestMark+digest("."))
		name, pair := alias(m.prefix, tool), m.name+" "+tool
		if owner, _ := ownerOf(members, name); owner != m || !safe.MatchString(name) || taken[name] != "" && taken[name] != pair {
			t.Fatalf("%q is %s, which is unsafe, another server's or also %q", pair, name, taken[name])
		}
		taken[name] = pair
	}
}

// Clients keep permissions by these names, so they must never change.
func TestF3ANameIsPlainUpToTheLimitAndStable(t *testing.T) {
	fits := strings.Repeat("x", 45)
	for _, c := range [][3]string{
		{"s", fits, "s__" + fits},
		{"s", fits + "x", "s__" + fits[:34] + "___" + digest(fits+"x")},
		{"files", "a.b", "files__a_b___2e7336dc"},
		{fits[:24], "t", fits[:24] + "__t"},
		{fits[:25], "t", fits[:10] + "-" + digest(fits[:25]) + "___t"},
		{"1", "t", "s1-6b86b273___t"},
	} {
		if got := alias(prefixOf(c[0]), c[1]); got != c[2] {
			t.Errorf("%s of %s is %s, want %s", c[1], c[0], got, c[2])
		}
	}
}
