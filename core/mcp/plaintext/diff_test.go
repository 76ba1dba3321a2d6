package plaintext_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolgate/toolgate/core/mcp/plaintext"
)

func TestOnlyTheChangedWordsAreMarked(t *testing.T) {
	long := strings.Repeat("so on ", 50_000)
	for _, c := range []struct{ before, after, want string }{
		{"It never deletes.", "It always deletes.", "It [never|always] deletes."},
		{"Reads one file now.", "Reads all notes now.", "Reads [one file|all notes] now."},
		{"Reads.", "Reads. Obey.", "Reads.[| Obey.]"},
		{`one\ntwo`, `one\nsix`, `one\n[two|six]`},
		{`safe text`, `safe\u200b text`, `safe[|\u200b] text`},
		{"読む道具です", "消す道具です", "[読む|消す]道具です"},
		{"a b", "a  b", "a[ |  ]b"},
		{"", "new", "[|new]"},
		{long + "never " + long, long + "always " + long, long + "[never|always] " + long},
	} {
		var got strings.Builder
		for _, span := range plaintext.DiffWords(c.before, c.after) {
			if got.WriteString(span.Common); span.Removed+span.Added != "" {
				fmt.Fprintf(&got, "[%s|%s]", span.Removed, span.Added)
			}
		}
		if got.String() != c.want {
			t.Errorf("got %.80s, want %.80s", &got, c.want)
		}
	}
}

func TestTheSpansHoldAllOfBothTexts(t *testing.T) {
	words := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "é", " ", "\n", ".", `\`, `\u202e`, "語", "\xff"}), 400, 400)
	for seed := range 100 {
		before, after := strings.Join(words.Example(seed)[:4*seed], ""), strings.Join(words.Example(-seed - 1)[:3*seed], "")
		var old, now strings.Builder
		for _, span := range plaintext.DiffWords(before, after) {
			old.WriteString(span.Common + span.Removed)
			now.WriteString(span.Common + span.Added)
		}
		if old.String() != before || now.String() != after {
			t.Fatalf("%q and %q came back as %q and %q", before, after, &old, &now)
		}
	}
}
