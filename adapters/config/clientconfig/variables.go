package clientconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
)

// alwaysPassed are the variables that clients give every server, and that the relay needs too.
const alwaysPassed = `HOME LOGNAME PATH SHELL USER LANG LC_ALL TERM TMPDIR TZ
	PATHEXT COMSPEC SYSTEMROOT SYSTEMDRIVE USERNAME USERDOMAIN USERPROFILE HOMEDRIVE HOMEPATH LOCALAPPDATA APPDATA TEMP TMP`

// withheldByClaudeCode are credentials that Claude Code reads as empty in a remote server's URL and headers.
const withheldByClaudeCode = `ANTHROPIC_*KEY ANTHROPIC_*TOKEN ANTHROPIC_CUSTOM_HEADERS CLAUDE_CODE_*TOKEN HTTP_PROXY HTTPS_PROXY ALL_PROXY
	AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_BEARER_TOKEN_BEDROCK AWS_CONTAINER_AUTHORIZATION_TOKEN AZURE_CLIENT_SECRET AZURE_CLIENT_CERTIFICATE_*
	GOOGLE_APPLICATION_CREDENTIALS CLOUDSDK_AUTH_ACCESS_TOKEN ACTIONS_*TOKEN OTEL_*HEADERS SSH_SIGNING_KEY VAULT_TOKEN
	NPM_TOKEN NODE_AUTH_TOKEN CARGO_REGISTRY_TOKEN PYPI_TOKEN TWINE_PASSWORD UV_PUBLISH_TOKEN`

// passingOn returns an entry that hands live variables on to its relay. With a client that has no way
// to do so, the relay has only what it inherits.
func (s entryShape) passingOn(entry rawjson.Object, variables []manifest.PassedVariable) rawjson.Object {
	var byName []string
	for _, v := range variables {
		switch {
		case v.Reference != "":
			entry = s.withVariable(entry, v.Carrier(), v.Reference)
		case s.passKey != "" && !slices.Contains(strings.Fields(alwaysPassed), strings.ToUpper(v.Name)):
			byName = append(byName, v.Name)
		case s.reference != "":
			entry = s.withVariable(entry, v.Carrier(), fmt.Sprintf(s.reference, v.Name))
		}
	}
	if byName == nil {
		return entry
	}
	return s.withVariable(entry, server.PassedList, strings.Join(byName, ",")).With(s.passKey, rawjson.Encode(byName))
}
