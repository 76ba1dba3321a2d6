package admin

import (
	"context"

	"github.com/toolgate/toolgate/core/doctor"
)

// Diagnosis is what `toolgate doctor` would say with the gateway's user and PATH.
type Diagnosis struct {
	Healthy  bool          `json:"healthy"`
	Findings doctor.Report `json:"findings"`
}

func (c call) examine(ctx context.Context, p AnyAgent) (Diagnosis, error) {
	report := c.Examine(ctx, p.Agent)
	return Diagnosis{report.Healthy(), report}, ctx.Err()
}
