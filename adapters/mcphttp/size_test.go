//go:build !race

package mcphttp_test

import (
	"testing"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

func TestTheLargestMessagePassesAndALargerOneFailsAlone(t *testing.T) {
	largest, over := resultOf(jsonrpc.MaxSize), resultOf(jsonrpc.MaxSize+3)
	for name, write := range framings {
		bubble(t, name, func(t *testing.T) {
			bodies := make(chan string, 1)
			r := newTestConn(t, func(v httpRequest) { write(v, <-bodies) })
			bodies <- over
			wantError(t, r.call(toolCall), "64 MiB")
			bodies <- largest
			r.expect(toolCall, largest)
		})
	}
}
