package dashboard

import (
	"strings"
	"testing"
)

func TestEveryFoldedPartAroundAnErrorIsOpened(t *testing.T) {
	const page = `<details></details><details class="a"OPEN><details open><details></details><detailsOPEN>
		<p class="error" role="alert"></p><p class="note" role="alert"></p></details></details></details><details></details>`
	if got := unfoldAlerts(strings.ReplaceAll(page, "OPEN", "")); got != strings.ReplaceAll(page, "OPEN", " open") {
		t.Error(got)
	}
}
