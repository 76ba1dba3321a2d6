package accounts

import (
	"strconv"
	"testing"
	"time"
)

func TestSprayingIsLimitedByPeerAndByName(t *testing.T) {
	for limit, nth := range map[int]func(i string) (name, peer string){
		perPeer: func(i string) (string, string) { return "user" + i, "there" },
		perName: func(i string) (string, string) { return "ada", "peer" + i },
	} {
		var guard throttle
		for i := range limit + 1 {
			name, peer := nth(strconv.Itoa(i))
			if _, err := guard.admit(attempt{name: name, peer: peer, now: time.Unix(0, 0)}); (err != nil) != (i == limit) {
				t.Errorf("attempt %d of %d: %v", i+1, limit, err)
			}
		}
		if _, err := guard.admit(attempt{name: "bob", peer: "here", now: time.Unix(0, 0).Add(2 * throttleWindow)}); err != nil || len(guard.counters) != 3 {
			t.Errorf("later: %v, with %d counters kept", err, len(guard.counters))
		}
	}
}
