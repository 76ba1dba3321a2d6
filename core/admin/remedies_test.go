package admin

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

func TestEachRenamedOptionIsAParameterOfAMethod(t *testing.T) {
	for option, parameter := range parameterOf {
		if parameter.Name == "" {
			continue
		}
		text := []byte(`{"` + strings.ReplaceAll(parameter.Name, ".", `":{"`) + `":null` + strings.Repeat("}", strings.Count(parameter.Name, ".")+1))
		strict := json.RejectUnknownMembers(true)
		if json.Unmarshal(text, new(Connect), strict) != nil && json.Unmarshal(text, new(NewServer), strict) != nil {
			t.Errorf("%s becomes %s, which no method takes", option, parameter.Name)
		}
	}
}
