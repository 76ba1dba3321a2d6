package autopilot

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
)

// Event is a stored event as conditions see it.
type Event struct {
	subscription.Event
	fields rawjson.Value
}

// NewEvent lets conditions test data, which may be more than was stored.
func NewEvent(e subscription.Event, data rawjson.Value) Event {
	return Event{e, facts(e).With("data", data).Value()}
}

func facts(e subscription.Event) rawjson.Object {
	return rawjson.Object{}.
		With("server", rawjson.String(e.Server)).With("name", rawjson.String(e.Name)).With("agent_id", rawjson.String(e.Agent)).
		With("lane", rawjson.String(e.Lane.Lane().String())).With("suspicious", rawjson.Encode(e.Suspicious))
}

func (e Event) item(source Source) Item {
	return Item{
		Source: source, Agent: e.Agent, Lane: e.Lane.Lane().String(), State: Waiting,
		EventAgent: e.Agent, Subscription: e.Subscription, Server: e.Server, EventName: e.Name, EventID: e.EventID,
	}
}

// CheckConditions also refuses a test that no event could meet: a typo must not switch a rule off.
func CheckConditions(when policy.Conditions) error {
	for _, c := range when {
		err := c.Check()
		if err == nil && c.Field != "" {
			err = checkTest(c)
		}
		if err == nil {
			err = CheckConditions(slices.Concat(c.All, c.Any))
		}
		if err != nil {
			return problem.InField("when", err)
		}
	}
	return nil
}

func checkTest(c policy.Condition) error {
	values := []rawjson.Value{c.Value}
	if c.Op == policy.In {
		values = c.Value.Elements()
	}
	for _, value := range values {
		switch {
		case c.Field == "data" || strings.HasPrefix(c.Field, "data."):
		case c.Field == "suspicious":
			if !value.IsTrue() && string(value) != "false" {
				return errors.New("suspicious is true or false, without quotes")
			}
		case c.Field == "lane":
			if !value.Is(policy.Normal.String()) && !value.Is(policy.Explore.String()) {
				return errors.New(`lane is "explore" or "normal"`)
			}
		case c.Field != "server" && c.Field != "name" && c.Field != "agent_id":
			return fmt.Errorf("an event has no field %.60q: test server, name, agent_id, lane, suspicious or data.NAME", c.Field)
		case !value.IsString():
			return fmt.Errorf("%s is compared with text in quotes", c.Field)
		}
	}
	return nil
}
