package search_test

import (
	"strings"
	"testing"
)

func TestTheRegistryIsAskedFor3WordsAnd500Names(t *testing.T) {
	inWorld(t, func(w world) {
		w.addMany(700)
		if _, err := w.finder.Search(w.Context(), "filler second thirdly four", 1); err != nil {
			w.Fatal(err)
		}
		asked := strings.Join(w.Requests(), "\n")
		for word, pages := range map[string]int{"filler": 5, "second": 1, "thirdly": 1, "four": 0} {
			if got := strings.Count(asked, "search="+word); got != pages {
				w.Errorf("%d pages of 100 were asked for %s, want %d", got, word, pages)
			}
		}
	})
}
