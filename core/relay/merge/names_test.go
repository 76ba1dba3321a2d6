package merge

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/server"
)

func TestNamesAreSafeAndLeadBackToTheirOwnServerAndTool(t *testing.T) {
	random, safe := rand.New(rand.NewPCG(1, 2)), regexp.MustCompile(`^[A-Za-z][\w-]{0,47}$`)
	word := func(parts ...string) (w string) {
		for range 1 + random.IntN(5) {
			w += parts[random.IntN(len(parts))]
		}
		return w
	}
	var backends []*backend
	for len(backends) < 100 {
		if name := word("a", "s", "1", "_", "-", "longer-than-that"); server.CheckName("server", name) == nil && findBackend(backends, name) == nil {
			backends = append(backends, &backend{name: name, prefix: prefixOf(name)})
		}
	}
	fetchedAt := map[string]string{}
	for range 20_000 {
		b, other := backends[random.IntN(len(backends))], backends[random.IntN(len(backends))]
		tool := word("a", "_", "__", ".", "é", "1", other.prefix, other.name, digestMark+digest("."))
		name, pair := alias(b.prefix, tool), b.name+" "+tool
		if owner, _ := backendOf(backends, name); owner != b || !safe.MatchString(name) || fetchedAt[name] != "" && fetchedAt[name] != pair {
			t.Fatalf("%q is %s, which is unsafe, another server's or also %q", pair, name, fetchedAt[name])
		}
		fetchedAt[name] = pair
	}
}

// Clients keep permissions by these names, so they must never change.
func TestANameIsPlainUpToTheLimitAndStable(t *testing.T) {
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
