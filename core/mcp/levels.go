package mcp

import (
	"slices"

	"github.com/toolgate/toolgate/core/rawjson"
)

// Severity ranks a log level from 0, for debug. It is -1 for what is no level.
func Severity(level rawjson.Value) int {
	return slices.IndexFunc([]string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}, level.Is)
}
