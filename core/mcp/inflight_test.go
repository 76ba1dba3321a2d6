package mcp_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate/core/mcp"
)

func TestInflightLetsOneCallerEndARequestAndSparesALaterOneWithItsID(t *testing.T) {
	var table mcp.Inflight[string, int]
	first, second := new(1), new(2)
	if !table.Add("id", first) || table.Add("id", second) {
		t.Fatal("want the first request added and the second refused")
	}
	var winners atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if table.Remove("id", first) {
				winners.Add(1)
			}
		})
	}
	if callers.Wait(); winners.Load() != 1 {
		t.Errorf("%d callers removed the request", winners.Load())
	}
	if table.Take("id") != nil {
		t.Error("a request that is gone was removed")
	}
	if table.Add("id", second); table.Remove("id", first) || table.Get("id") != second || table.Len() != 1 {
		t.Error("a late answer to the first request ended the second")
	}
}
