package manifest

import (
	"crypto/md5"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

// MCPRemotePort is the callback port that mcp-remote 0.18.3 derives from a
// remote's URL and headers, and from the settings as they were typed.
func MCPRemotePort(remote *server.Remote, typed oauth.Settings) int {
	const first, count = 3335, 45816
	object := func(members map[string]string) string {
		if len(members) == 0 {
			return ""
		}
		text, _ := json.Marshal(members, json.Deterministic(true)) // text that is not UTF-8 only gives another port
		return string(text)
	}
	headers := map[string]string{}
	for _, h := range remote.Headers {
		headers[h.Name] = h.Value.Reveal()
	}
	parts := []string{remote.URL.Reveal(), typed.Resource.Reveal(), object(typed.Params), object(headers), typed.ClientMetadataURL}
	if typed.Issuer != "" {
		parts = append(parts, "authorization-server="+typed.Issuer)
	}
	sum := md5.Sum([]byte(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "|")))
	return first + int(binary.BigEndian.Uint16(sum[:]))%count
}

// derivedPort returns the port that mcp-remote would choose for an entry whose
// OAuth client is held to one. It is empty if there is no such client, or a value is missing.
func (r *reading) derivedPort() string {
	typed := r.Remote.SignIn.Settings
	url, complete := r.fill(r.Remote.URL, r.Values)
	remote := server.Remote{URL: secret.New(url)}
	for _, header := range append([]registry.Setting{{Name: authorization, Value: r.Remote.Bearer}}, r.Remote.Headers...) {
		value, filled := r.fill(header.Value, r.Values)
		if complete = complete && filled; value != "" {
			remote.Headers = append(remote.Headers, server.Header{Name: header.Name, Value: secret.New(value)})
		}
	}
	if !complete || r.Remote.SignIn.ClientID == nil && typed.ClientMetadataURL == "" {
		return ""
	}
	if typed.Resource.Reveal() == oauth.ResourceOmit {
		typed.Resource = secret.Text{}
	}
	return strconv.Itoa(MCPRemotePort(&remote, typed))
}
