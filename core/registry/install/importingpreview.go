package install

import (
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/secret"
)

// ImportPreview is an item as a person may see it. It holds no secret. In an
// argument or a URL, a value from the environment reads "${NAME}".
type ImportPreview struct {
	Name string `json:"name"`
	// Way is set if there are Alternatives.
	Way string `json:"way,omitzero"`
	// Installable holds even while values are Missing.
	Installable bool   `json:"installable"`
	Reason      string `json:"reason"`
	registry.Display
	Dir          string          `json:"dir,omitzero"`
	Origin       registry.Origin `json:"origin,omitzero"`
	Missing      []string        `json:"missing"`
	Findings     []scan.Finding  `json:"findings"`
	Notes        []string        `json:"notes"`
	Reach        *sandbox.Reach  `json:"reach,omitzero"`
	Alternatives []ImportPreview `json:"alternatives,omitempty"`
	// Pick chooses this server, and this way to it, among those of its file.
	Pick string `json:"pick"`
	// Project is the folder that its entry is limited to.
	Project string `json:"project,omitzero"`
}

// Preview shows what would be installed, or why it would not.
func (i ImportItem) Preview() ImportPreview {
	shown := registry.Values{}
	if i.Command != nil { // a value in a URL may be a key
		maps.Copy(shown, i.Given)
	}
	var taken []string
	for _, name := range slices.Sorted(maps.Keys(i.Spec.Values)) {
		if _, given := i.Given[name]; !given && !i.Values[name].IsZero() {
			shown[name], taken = secret.New("${"+name+"}"), append(taken, name)
		} else if i.Command == nil {
			shown[name] = secret.New("{" + name + "}")
		}
	}
	p := ImportPreview{
		Name: i.Spec.ID.Name, Pick: label(i.Server), Project: i.Project, Way: i.Way,
		Installable: i.Installable(), Reason: i.Obstacle.String(), Origin: i.Origin,
		Display: i.Spec.Candidate.Display(shown), Findings: i.Spec.Scan.Findings, Notes: i.Notes,
	}
	if i.Installable() {
		plan := i.Spec.Preview()
		p.Dir, p.Missing, p.Notes, p.Reach = plan.Dir, plan.Missing, plan.Notes, plan.Reach
		if taken != nil {
			p.Notes = append(p.Notes, "it is stored with this environment's "+strings.Join(taken, ", "))
		}
	}
	for _, other := range i.Others {
		p.Alternatives = append(p.Alternatives, other.Preview())
	}
	return p
}
