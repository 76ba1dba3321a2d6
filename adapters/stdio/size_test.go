//go:build !race

package stdio

import (
	"io"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

func TestSizeLimitFailsOneLineInConstantMemory(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	frames := receiveAll(t, io.MultiReader(answerOfSize("3", 3*jsonrpc.MaxSize), strings.NewReader("\nnext")))
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 2*jsonrpc.MaxSize {
		t.Errorf("discarding took %d MiB", used>>20)
	}
	if len(frames) != 2 || frames[0].TooLarge == nil || string(frames[0].TooLarge.ID) != "3" || string(frames[1].Text) != "next" {
		t.Error("a line far over the limit was misread")
	}

	frames = receiveAll(t, io.MultiReader(strings.NewReader(byteOrderMark),
		answerOfSize("1", jsonrpc.MaxSize), strings.NewReader("\r\n"), answerOfSize("2", jsonrpc.MaxSize+1)))
	if len(frames) != 2 || len(frames[0].Text) != jsonrpc.MaxSize || frames[1].TooLarge == nil || string(frames[1].TooLarge.ID) != "2" {
		t.Error("the lines at the limit were misread")
	}
}

func TestAnAnswerOverTheLimitFailsOnlyItsRequest(t *testing.T) {
	c := start(t, Options{Command: commandInRole("sized")}, nil)
	if got := call(c, strconv.Itoa(jsonrpc.MaxSize+1), "{}"); !got.failedWith("larger than 64 MiB") {
		t.Errorf("got %v", got.err)
	}
	if got := call(c, "100", "{}"); len(got.Raw) != 100 {
		t.Errorf("the next request got %v", got.err)
	}
}
