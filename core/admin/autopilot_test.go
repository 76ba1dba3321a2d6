package admin_test

import (
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/rawjson"
)

func TestConditionsMayBeJSONOrTextInJSONOrTOML(t *testing.T) {
	f := newFixture(t)
	const condition = `{"field":"name","op":"eq","value":"opened"}`
	rule := admin.NewAutopilotRule{Name: "triage", Agent: "nova", Action: autopilot.Notify, Replace: true}
	for _, when := range []rawjson.Value{
		rawjson.Value(condition), rawjson.Value("[" + condition + "]"), rawjson.String(condition), rawjson.String(`[{ field = "name", op = "eq", value = "opened" }]`),
	} {
		rule.When = when
		want(f, string(rawjson.Encode(must(f, admin.AutopilotAdd, rule).When)), "["+condition+"]")
	}
	for _, when := range []rawjson.Value{rawjson.Value(`{"feild":"name"}`), rawjson.String("name = "), rawjson.String(strings.Repeat(" ", 16<<10))} {
		rule.When = when
		wantField(f, "when", admin.AutopilotAdd, rule)
	}
}

func TestAResponsibilitysScheduleSetsItsDefaults(t *testing.T) {
	f := newFixture(t)
	daily := must(f, admin.ResponsibilityAdd, admin.NewResponsibility{Name: "daily", Agent: "nova", Objective: "Tidy up.", At: "17:30", Until: "2999-01-31"})
	if daily.Cron != "30 17 * * *" || daily.OnEvents || !daily.Until.Equal(time.Date(2999, 2, 1, 0, 0, 0, 0, time.UTC)) {
		t.Errorf("got %+v", daily)
	}
	want(f, must(f, admin.ResponsibilityAdd, admin.NewResponsibility{Name: "woken", Agent: "nova", Objective: "Answer."}).OnEvents, true)
	for field, wrong := range map[string]admin.NewResponsibility{"at": {At: "5pm"}, "every": {Every: "often"}, "until": {Until: "May"}, "zone": {Zone: "Local"}} {
		wrong.Name, wrong.Agent, wrong.Objective = "wrong", "nova", "Fail."
		wantField(f, field, admin.ResponsibilityAdd, wrong)
	}
}
