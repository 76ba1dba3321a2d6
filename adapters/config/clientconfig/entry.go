package clientconfig

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

// connectionKeys say how to start or reach a server, in any client. Any other key
// of an entry is about how the client treats it, and stays.
const connectionKeys = `command cmd args env envs environment env_vars env_keys cwd transport transportType
	url uri httpUrl serverUrl headers http_headers env_http_headers requestInit requestOptions
	apiKey bearer_token bearer_token_env_var auth authProviderType scopes client_id client_secret_key
	oauth oauth_resource oauthClient oauthClientId oauthClientSecret oauthPublicClient oauthResource oauthScopes`

// changedValue returns what an entry becomes. One that is ours keeps what the user has added to it.
func (f *File) changedValue(old rawjson.Value, entry ports.EntryChange) rawjson.Value {
	if entry.Drop {
		return nil
	}
	object, shape := old.Object(), f.client.entry
	if old == nil {
		object = shape.fresh(entry.Name)
	}
	if entry.Command != "" {
		object = shape.passingOn(shape.starting(object, entry.ClientEntry), entry.Pass)
	}
	if key := cmp.Or(shape.envKey, "env"); len(entry.Unset) > 0 {
		if rest := object.Get(key).Object().Without(entry.Unset...); len(rest) > 0 {
			object = object.With(key, rest.Value())
		} else {
			object = object.Without(key)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.env)) {
		object = shape.withVariable(object, name, f.env[name])
	}
	return f.client.timeout.atLeast(object, entry.Timeout).Value()
}

// fresh returns a new entry that has no command yet.
func (s entryShape) fresh(name string) (entry rawjson.Object) {
	if s.named {
		entry = entry.With("name", rawjson.String(name))
	}
	return append(entry, rawjson.Value(s.required).Object()...)
}

// starting returns an entry that starts a command. If the arguments are new, all that was about the old server goes.
func (s entryShape) starting(entry rawjson.Object, command ports.ClientEntry) rawjson.Object {
	if !slices.Equal(argumentsOf(entry.Value()), command.Args) {
		entry = entry.Without(strings.Fields(connectionKeys)...)
		if s.localType != "" || entry.Get("type") != nil {
			entry = entry.With("type", rawjson.String(cmp.Or(s.localType, "stdio")))
		}
	} else if nested := entry.Get("transport"); nested.IsObject() { // Cline has saved our entry in its other form.
		entry = append(entry.Without("transport"), nested.Object()...)
	}
	if s.commandList {
		return entry.With("command", rawjson.Encode(append([]string{command.Command}, command.Args...)))
	}
	return entry.With(cmp.Or(s.commandKey, "command"), rawjson.String(command.Command)).With("args", rawjson.Encode(command.Args))
}

func (s entryShape) withVariable(entry rawjson.Object, name, value string) rawjson.Object {
	key := cmp.Or(s.envKey, "env")
	return entry.With(key, entry.Get(key).Object().With(name, rawjson.String(value)).Value())
}

// argumentsOf returns the arguments of an entry that set-up may have written, in the shape of any client.
func argumentsOf(entry rawjson.Value) (words []string) {
	list := slices.Concat(entry.Get("args").Elements(), entry.Get("transport", "args").Elements())
	if command := entry.Get("command").Elements(); len(command) > 0 {
		list = command[1:]
	}
	for _, value := range list {
		word, isText := value.Text()
		if !isText {
			word = string(value)
		}
		words = append(words, word)
	}
	return words
}

func sameArguments(a, b rawjson.Value) bool { return slices.Equal(argumentsOf(a), argumentsOf(b)) }

// atLeast returns an entry with which the client waits for a tool at least that long.
func (t timeoutSetting) atLeast(entry rawjson.Object, wait time.Duration) rawjson.Object {
	if t.key == "" {
		return entry
	}
	allowed := float64(t.clientDefault)
	if count, err := strconv.ParseFloat(string(bytes.Trim(entry.Get(t.key), `"`)), 64); err == nil {
		allowed = count * float64(t.unit)
	}
	if allowed >= float64(wait) {
		return entry
	}
	return entry.With(t.key, rawjson.Int(int64((wait+t.unit-time.Nanosecond)/t.unit)))
}
