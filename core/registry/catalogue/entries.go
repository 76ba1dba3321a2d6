package catalogue

import (
	"strings"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/store/secret"
)

// Entries returns the whole catalogue, as a copy that the caller may change.
func Entries() []Entry {
	return []Entry{
		playwright(), browserbase(), filesystem(), memory(),
		aggregator("Zapier", "zapier.com", "https://mcp.zapier.com/api/v1/connect"),
		aggregator("Composio", "composio.dev", "https://connect.composio.dev/mcp"),
	}
}

func playwright() Entry {
	return Entry{
		Candidate: npm("playwright", "@playwright/mcp", "0.0.86"),
		Title:     "Playwright", Description: "Drive a browser on this machine",
		Effects: map[policy.Effect][]string{
			// None is read: those that only look can overwrite a file that the call names, and waiting saves a snapshot.
			policy.Modify: strings.Fields(`browser_navigate browser_navigate_back browser_snapshot browser_find browser_take_screenshot
				browser_console_messages browser_network_requests browser_network_request browser_wait_for
				browser_click browser_hover browser_drag browser_type browser_press_key browser_fill_form
				browser_select_option browser_handle_dialog browser_tabs browser_resize browser_emulate_media browser_close`),
			policy.Send:  {"browser_file_upload", "browser_drop"},
			policy.Admin: {"browser_evaluate", "browser_run_code_unsafe"}, // These run the agent's code.
		},
	}
}

func browserbase() Entry {
	return Entry{
		Candidate: npm("browserbase", "@browserbasehq/mcp-server-browserbase", "2.4.3",
			registry.Input{Name: "BROWSERBASE_API_KEY", Description: "Your Browserbase API key", Required: true, Secret: true},
			registry.Input{Name: "BROWSERBASE_PROJECT_ID", Description: "The Browserbase project that sessions belong to", Required: true},
			registry.Input{Name: "GEMINI_API_KEY", Description: "A key for the model that act, extract and observe use", Secret: true},
		),
		Title: "Browserbase", Description: "Drive a browser in Browserbase's cloud",
		Effects: map[policy.Effect][]string{
			policy.Read:   strings.Fields(`browserbase_stagehand_extract browserbase_stagehand_observe browserbase_stagehand_get_url browserbase_screenshot`),
			policy.Modify: {"browserbase_session_create", "browserbase_session_close", "browserbase_stagehand_navigate", "browserbase_stagehand_act"},
			policy.Admin:  {"browserbase_stagehand_agent"}, // Another model acts here, and the gate cannot see its actions.
		},
	}
}

func filesystem() Entry {
	c := npm("filesystem", "@modelcontextprotocol/server-filesystem", "2026.8.31")
	folder := c.AddInput(registry.Input{
		Name: "DIRECTORY", Description: "A folder that the agent may read and write", Required: true, Repeated: true, Format: registry.FilePath,
	})
	c.Command.Args = append(c.Command.Args, registry.Argument{Words: []registry.Template{{folder}}})
	writing := []string{"write_file", "edit_file", "create_directory", "move_file"}
	return Entry{
		Candidate: c, Title: "Filesystem", Description: "Read and write files in the folders that you name",
		Effects: map[policy.Effect][]string{
			policy.Read: strings.Fields(`read_file read_text_file read_media_file read_multiple_files list_directory
				list_directory_with_sizes directory_tree search_files get_file_info list_allowed_directories`),
			policy.Modify: writing,
		},
		RestoreTools: writing,
	}
}

func memory() Entry {
	return Entry{
		Candidate: npm("memory", "@modelcontextprotocol/server-memory", "2026.8.31",
			registry.Input{Name: "MEMORY_FILE_PATH", Description: "The file that holds the graph; by default one in the server's own home folder", Format: registry.FilePath},
		),
		Title: "Memory", Description: "A knowledge graph that lasts between sessions",
		Effects: map[policy.Effect][]string{
			policy.Read:   {"read_graph", "search_nodes", "open_nodes"},
			policy.Modify: {"create_entities", "create_relations", "add_observations"},
			policy.Delete: {"delete_entities", "delete_observations", "delete_relations"},
		},
	}
}

func npm(name, identifier, version string, variables ...registry.Input) registry.Candidate {
	c := registry.Candidate{
		Name:    name,
		Origin:  registry.Origin{Kind: registry.NPM, Identifier: identifier, Version: version},
		Command: &registry.Command{Program: "npx", Args: []registry.Argument{registry.Words("-y", identifier+"@"+version)}},
	}
	for _, input := range variables {
		c.Command.Env = append(c.Command.Env, registry.Setting{Name: input.Name, Value: registry.Template{c.AddInput(input)}})
	}
	return c
}

func aggregator(title, domain, endpoint string) Entry {
	c := registry.Candidate{Name: strings.ToLower(title)}
	url := c.AddInput(registry.Input{Name: "URL", Description: "The endpoint, if " + title + " gave you your own", Required: true, Default: secret.New(endpoint)})
	token := c.AddInput(registry.Input{Name: "TOKEN", Description: "A token, in place of signing in with a browser", Secret: true})
	c.Remote = &registry.Remote{URL: registry.Template{url}, Bearer: registry.Template{token}}
	return Entry{Candidate: c, Title: title, Description: "The apps that you link at " + title + " (hosted)", domain: domain}
}
