package subscription_test

import (
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/rawjson"
)

func TestTheChoiceOfADelivery(t *testing.T) {
	const public = "https://tools.example.com"
	var offer subscription.Listing
	for name, by := range map[string][]subscription.Delivery{
		"all": {"webhook", "push", "poll"}, "hook": {"webhook"}, "push": {"push", "poll"}, "poll": {"poll"}, "vague": nil,
	} {
		offer.Types = append(offer.Types, subscription.Type{Name: name, Delivery: by})
	}
	partial := subscription.Listing{Types: offer.Types, Partial: true}
	for _, c := range []struct {
		offer               subscription.Listing
		wish, names, public string
		want                string // a delivery, or part of the refusal
	}{
		{offer, "", "all", public, "webhook"},
		{offer, "", "all push", public, `does not offer "push" by webhook`},
		{offer, "", "all", "", "push"},
		{offer, "auto", "all hook", public, "webhook"},
		{offer, "auto", "all push", public, "push"},
		{offer, "auto", "all push poll", public, "poll"},
		{offer, "auto", "all vague", public, "poll"},
		{offer, "auto", "hook", "", "needs public_base_url"},
		{offer, "auto", "hook poll", public, "no delivery in common"},
		{offer, "push", "poll", "", "does not offer"},
		{offer, "poll", "absent", "", "has no event"},
		{partial, "push", "absent", "", "push"},
		{partial, "push", "absent poll", "", "does not offer"},
		{subscription.Listing{}, "webhook", "absent", "http://127.0.0.1:8080/below", "webhook"},
		{offer, "webhook", "all", "http://tools.example.com", "must start with https://"},
		{offer, "webhook", "all", public + "?key=1", "without a password, a query"},
	} {
		got, err := c.offer.Choose(subscription.Delivery(c.wish), strings.Fields(c.names), c.public)
		refusal := strings.Contains(c.want, " ")
		if (err != nil) != refusal || refusal && !strings.Contains(err.Error(), c.want) || !refusal && string(got) != c.want {
			t.Errorf("%q for %s at %q: got %s, %v; want %s", c.wish, c.names, c.public, got, err, c.want)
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
