package mcp

import (
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// MaxPages is the most pages of one listing that Toolgate reads.
const MaxPages = 1000

// WalkPages calls fetch with the params of each page of a listing in turn.
// Fetch returns that page's result. The walk ends with the last page, or at a
// cursor that has come before, since some servers repeat one forever.
func WalkPages(fetch func(params rawjson.Object) (result rawjson.Object, err error)) error {
	params := rawjson.Object{}
	seen := map[string]bool{}
	for range MaxPages {
		result, err := fetch(params)
		if _, refused := errors.AsType[*jsonrpc.Error](err); refused && params.Get("cursor").Is("") {
			return nil // to this server an empty cursor meant the end
		}
		if err != nil {
			return err
		}
		cursor := result.Get("nextCursor")
		if !cursor.IsString() || seen[string(cursor)] {
			return nil
		}
		seen[string(cursor)] = true
		params = params.With("cursor", cursor)
	}
	return fmt.Errorf("the listing has more than %d pages", MaxPages)
}
