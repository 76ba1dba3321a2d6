package gateway

import (
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/rawjson"
)

// conclude prints what was done, unless it failed.
func conclude(c *cli.Context, err error, done string) error {
	if err == nil {
		console.Print(c, done)
	}
	return err
}

// printExactJSON is for values that hold a peer's JSON, whose indentation must
// stay bounded however deeply it nests.
func printExactJSON[T any](c *cli.Context, value T) error {
	_, err := fmt.Fprintln(c.App.Writer, plaintext.JSON(rawjson.Encode(value)))
	return err
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

// span writes 1h for 1h0m0s.
func span(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.Round(time.Second).String())
}

func inLine(names []string) string { return plaintext.Line(strings.Join(names, ", ")) }
