package manifest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

// The flags of mcp-remote that take a value, and those that Toolgate has no use for.
const (
	valuedFlags = `--header --header-file --header-command --header-command-timeout --transport --protocol --resource
		--authorize-param --authorization-server --token-endpoint --client-metadata-url --static-oauth-client-info
		--static-oauth-client-metadata --host --bind-host --callback-path --auth-success-url --auth-timeout
		--connect-timeout --headers-timeout --body-timeout --ping-interval --ignore-tool`
	idleFlags = `--debug --silent --allow-http --enable-proxy --keep-alive --ping-interval --ipv4 --protocol --disable-cookies
		--auth-success-url --auth-timeout --connect-timeout --headers-timeout --body-timeout --header-command-timeout
		--bind-host`
)

// mcpRemoteArguments returns what follows mcp-remote, if that is what words start.
func mcpRemoteArguments(words []string) ([]string, bool) {
	if !slices.Contains(launchers(), programName(words[0])) {
		return nil, false
	}
	isIt := func(word string) bool { return word == "mcp-remote" || strings.HasPrefix(word, "mcp-remote@") }
	for i, word := range words {
		switch {
		case i == 0 && programName(word) == "mcp-remote", isIt(word) && words[i-1] != "-p" && words[i-1] != "--package":
			return slices.DeleteFunc(slices.Clone(words[i+1:]), func(arg string) bool { return arg == "--" }), true
		case i > 0 && !isIt(word) && !strings.HasPrefix(word, "-") && !slices.Contains([]string{"dlx", "exec", "x"}, word):
			return nil, false
		}
	}
	return nil, false
}

func (r *reading) readMCPRemote(args []string) {
	var positional []string
	var flags [][2]string
	for i := 0; i < len(args); i++ {
		flag, value, assigned := strings.Cut(args[i], "=")
		switch {
		case !strings.HasPrefix(flag, "--"):
			positional = append(positional, args[i])
			continue
		case !assigned && i+1 < len(args) && slices.Contains(strings.Fields(valuedFlags), flag):
			i++
			value = args[i]
		}
		flags = append(flags, [2]string{flag, value})
	}
	if len(positional) == 0 {
		r.refuse(registry.InvalidURL, "it starts mcp-remote without a URL")
		return
	}
	r.readURL(positional[0])
	var port string
	if rest := positional[1:]; len(rest) == 1 && consistsOf(rest[0], digits) {
		port = rest[0]
	} else if len(rest) > 0 {
		r.lose("an argument of mcp-remote", "it is neither the URL, a port nor a known flag's value")
	}
	r.block = append(rawjson.Object{}, r.env()...)
	given := map[string]string{}
	for _, flag := range flags {
		r.readFlag(flag[0], flag[1])
		given[flag[0]] = flag[1]
	}
	if port = cmp.Or(port, r.derivedPort()); port != "" && port != "0" {
		host := cmp.Or(strings.Trim(given["--host"], "[]"), "localhost")
		if strings.Contains(host, ":") {
			host = "[" + host + "]"
		}
		r.setRedirect("http://" + host + ":" + port + cmp.Or(given["--callback-path"], "/oauth/callback"))
	}
	for _, m := range r.block {
		if name := m.Name(); registry.IsVariableName(name) && !strings.Contains(strings.Join(args, " "), name) {
			r.note("the variable %s was for mcp-remote and is left out", name)
		}
	}
}

func (r *reading) readFlag(flag, value string) {
	settings := &r.Remote.SignIn.Settings
	switch flag {
	case "--header":
		name, value, named := strings.Cut(value, ":")
		if !named {
			name = ""
		}
		r.setHeader(name, func(name string) registry.Template { return r.template(strings.TrimSpace(value), name) })
	case "--static-oauth-client-info":
		r.readClient(r.inlineJSON(flag, value))
	case "--static-oauth-client-metadata":
		r.readClientMetadata(r.inlineJSON(flag, value))
	case "--resource":
		settings.Resource = secret.New(r.constant(flag, value))
	case "--disable-resource-parameter":
		settings.Resource = secret.New(oauth.ResourceOmit)
	case "--authorize-param":
		name, value, _ := strings.Cut(r.constant(flag, value), "=")
		*settings = oauth.Settings{Params: map[string]string{name: value}}.Over(*settings)
	case "--authorization-server":
		settings.Issuer = r.constant(flag, value)
	case "--token-endpoint":
		settings.TokenEndpoint = r.constant(flag, value)
	case "--client-metadata-url":
		settings.ClientMetadataURL = r.constant(flag, value)
	case "--device-code":
		settings.Device = true
	case "--use-id-token":
		settings.UseIDToken = true
	case "--client-credentials":
		r.Remote.SignIn.Auth = server.AuthClientCredentials
	case "--ignore-tool":
		r.Tools.Blocked = r.addTool(r.Tools.Blocked, flag, r.constant(flag, value))
	case "--transport", "--no-oauth": // connecting finds both out
	case "--host", "--callback-path": // parts of the redirect
	default:
		r.dropFlag(flag)
	}
}

func (r *reading) dropFlag(flag string) {
	switch {
	case flag == "--header-file" || flag == "--header-command":
		r.refuse(UnsupportedSetting, flag+" cannot carry over: give the headers with --header")
	case slices.Contains(strings.Fields(idleFlags), flag):
		r.note("%s does not carry over: Toolgate has its own way", flag)
	case isName(flag):
		r.lose(flag, "Toolgate has nothing like it")
	default:
		r.lose("an argument of mcp-remote", "it is no flag")
	}
}

func (r *reading) constant(flag, value string) string {
	if strings.Contains(value, "${") {
		r.refuse(UnsupportedSetting, flag+" cannot carry over with a variable in it: write its value out")
	}
	return value
}

func (r *reading) inlineJSON(flag, value string) rawjson.Value {
	object, _ := rawjson.Parse([]byte(value))
	if !object.IsObject() {
		r.refuse(UnsupportedSetting, flag+" carries over only as a JSON object, not as a file")
	}
	return object
}

func (r *reading) readClientMetadata(metadata rawjson.Value) {
	settings := &r.Remote.SignIn.Settings
	settings.Scopes = scopes(metadata.Get("scope"))
	if rest := metadata.Object().Without("scope"); len(rest) > 0 {
		settings.ClientMetadata = secret.New(string(rest.Value()))
	}
}
