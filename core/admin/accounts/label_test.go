package accounts_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/problem"
)

func TestALabelHas200BytesAtMost(t *testing.T) {
	w := newWorld(t)
	for size, blamed := range map[int]bool{200: false, 201: true} {
		_, _, err := w.book.CreateToken(t.Context(), accounts.Token{Agent: "nova", Label: strings.Repeat("x", size)})
		if (problem.FieldOf(err) == "label") != blamed {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}
