package registry_test

import (
	"fmt"

	"github.com/toolgate/toolgate/core/registry"
)

func ExampleParseEntry() {
	entry, err := registry.ParseEntry([]byte(`{
		"name": "com.example/notes", "version": "1.2.0",
		"packages": [{"registryType": "npm", "identifier": "notes-mcp", "version": "1.2.0", "transport": {"type": "stdio"},
			"environmentVariables": [{"name": "NOTES_TOKEN", "isRequired": true, "isSecret": true}]}]
	}`))
	if err != nil {
		fmt.Println(err)
		return
	}
	best := entry.Candidates[0]
	fmt.Println(entry.Name, entry.Version, best.Installable())
	for _, input := range best.Inputs {
		fmt.Println("needs", input.Name, "secret:", input.Secret)
	}
	// Output:
	// com.example/notes 1.2.0 true
	// needs NOTES_TOKEN secret: true
}
