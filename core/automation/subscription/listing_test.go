package subscription_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/rawjson"
)

func TestADeliveryIsChosenFromWhatTheServerOffers(t *testing.T) {
	const public = "https://tools.example.com"
	var listing subscription.Listing
	for name, by := range map[string][]subscription.Delivery{
		"all": {"webhook", "push", "poll"}, "hook": {"webhook"}, "push": {"push", "poll"}, "poll": {"poll"}, "vague": nil,
	} {
		listing.Types = append(listing.Types, subscription.EventType{Name: name, Delivery: by})
	}
	partial := subscription.Listing{Types: listing.Types, Partial: true}
	for _, c := range []struct {
		listing                  subscription.Listing
		requested, names, public string
		want                     string // a delivery, or part of the refusal
	}{
		{listing, "", "all", public, "webhook"},
		{listing, "", "all push", public, `does not offer "push" by webhook`},
		{listing, "", "all", "", "push"},
		{listing, "auto", "all hook", public, "webhook"},
		{listing, "auto", "all push", public, "push"},
		{listing, "auto", "all push poll", public, "poll"},
		{listing, "auto", "all vague", public, "poll"},
		{listing, "auto", "hook", "", "needs public_base_url"},
		{listing, "auto", "hook poll", public, "no delivery in common"},
		{listing, "push", "poll", "", "does not offer"},
		{listing, "poll", "absent", "", "has no event"},
		{partial, "push", "absent", "", "push"},
		{partial, "push", "absent poll", "", "does not offer"},
		{subscription.Listing{}, "webhook", "absent", "http://127.0.0.1:8080/below", "webhook"},
		{listing, "webhook", "all", "http://tools.example.com", "must start with https://"},
		{listing, "webhook", "all", public + "?key=1", "without a password, a query"},
	} {
		got, err := c.listing.ChooseDelivery(subscription.Delivery(c.requested), strings.Fields(c.names), c.public)
		refusal := strings.Contains(c.want, " ")
		if (err != nil) != refusal || refusal && !strings.Contains(err.Error(), c.want) || !refusal && string(got) != c.want {
			t.Errorf("%q for %s at %q: got %s, %v; want %s", c.requested, c.names, c.public, got, err, c.want)
		}
	}
}

func TestDataOverSixteenKiBBecomesText(t *testing.T) {
	fits := `["` + strings.Repeat("x", subscription.MaxData-4) + `"]`
	wide := `"` + strings.Repeat("é", subscription.MaxData/2) + `"`
	for data, want := range map[string]rawjson.Value{
		fits:            rawjson.Value(fits),
		"[ " + fits[1:]: rawjson.String("[ " + fits[1:len(fits)-1]),
		wide:            rawjson.String(wide[:subscription.MaxData-1]),
	} {
		e := subscription.Subscription{}.NewEvent("name", "id", time.Time{}, rawjson.Value(data))
		if string(e.Data) != string(want) || e.Truncated != (data != fits) || e.Suspicious {
			t.Errorf("%d bytes became %d; truncated %v, suspicious %v", len(data), len(e.Data), e.Truncated, e.Suspicious)
		}
	}
}

func TestParametersAreReadFromAnySchema(t *testing.T) {
	for schema, want := range map[string]string{
		`{"required":["a"],"properties":{"a":{"type":"string","description":"Which"},"b":{}}}`:  "[a (string, required): Which b (any value)]",
		`{"properties":{"a":{"type":"string","enum":["x",2]},"b":{"type":["integer","null"]}}}`: `[a ("x" or 2) b (integer or null)]`,
		`{"required":7,"properties":{"a":true}}`:                                                "[a (any value)]",
		`{"properties":[1]}`:                                                                    "[]",
		`true`:                                                                                  "[]",
	} {
		if got := fmt.Sprint(subscription.EventType{Arguments: rawjson.Value(schema)}.Parameters()); got != want {
			t.Errorf("%s: got %s, want %s", schema, got, want)
		}
	}
}

func TestASchemaThatIsNoListOfPropertiesGivesItsParametersAndIsShown(t *testing.T) {
	const repo, org = `{"required":["by","repo"],"properties":{"by":{"const":"repo"},"repo":{"type":"string"}}}`, `{"properties":{"by":{"const":"org"},"org":{}}}`
	const either = `[by ("repo" or "org") repo (string) org (any value)]`
	for _, c := range []struct {
		schema, want string
		shown        bool
	}{
		{`{"oneOf":[` + repo + `,` + org + `]}`, either, true},
		{`{"anyOf":[{"$ref":"#/$defs/a"},{"$ref":"#/$defs/b"}],"$defs":{"a":` + repo + `,"b":` + org + `}}`, either, true},
		{`{"if":{},"then":` + repo + `,"else":` + org + `}`, either, true},
		{`{"allOf":[` + repo + `]}`, `[by ("repo", required) repo (string, required)]`, true},
		{`{"$ref":"#/definitions/a","definitions":{"a":{"$ref":"#/definitions/a","properties":{"n":{"$ref":"#"}}}}}`, "[n (see the schema)]", true},
		{`{"additionalProperties":{"type":"string"}}`, "[]", true},
		{`{"patternProperties":{"^a":{}}}`, "[]", true},
		{`{"properties":{"a":{"type":"array","items":{"type":"string"}}}}`, "[a (array)]", true},
		{`{"type":"object","additionalProperties":false,"properties":{"a":{"type":"string"}}}`, "[a (string)]", false},
	} {
		kind := subscription.EventType{Arguments: rawjson.Value(c.schema)}
		if got := fmt.Sprint(kind.Parameters()); got != c.want || kind.NeedsSchema() != c.shown {
			t.Errorf("%s: got %s and %t, want %s and %t", c.schema, got, kind.NeedsSchema(), c.want, c.shown)
		}
	}
}
