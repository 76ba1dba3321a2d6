package runtimes

import (
	"bytes"
	"encoding/json"

	"github.com/BurntSushi/toml"

	"github.com/toolgate/toolgate/core/rawjson"
)

func encodeTOML(settings rawjson.Object) ([]byte, error) {
	var document map[string]any
	decoder := json.NewDecoder(bytes.NewReader(settings.Value()))
	decoder.UseNumber() // which the encoder writes as an integer where it is one
	if err := decoder.Decode(&document); err != nil {
		return nil, err
	}
	return toml.Marshal(document)
}

func writeTOML(file string, settings rawjson.Object) error {
	text, err := encodeTOML(settings)
	if err != nil {
		return err
	}
	return write(file, text)
}

// withTimeouts adds them as Codex and Grok spell them.
func (s *setup) withTimeouts(entry rawjson.Object) rawjson.Object {
	return entry.
		With("startup_timeout_sec", rawjson.Int(startTimeoutSeconds)).
		With("tool_timeout_sec", rawjson.Int(int64(s.ToolTimeout.Seconds())))
}

// switchedOff overrides an entry that another file has.
func (s *setup) switchedOff() rawjson.Value {
	return rawjson.Object{}.With("command", rawjson.String(s.binary)).With("enabled", rawjson.Encode(false)).Value()
}
