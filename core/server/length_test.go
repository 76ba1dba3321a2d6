package server_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/server"
)

func TestANameHas64CharactersAtMost(t *testing.T) {
	for length, valid := range map[int]bool{64: true, 65: false} {
		if err := server.CheckName("server", strings.Repeat("a", length)); (err == nil) != valid {
			t.Errorf("%d characters: %v", length, err)
		}
	}
}
