package dashboard

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
)

const eventsPerPage = 50

func mountEvents(s section) {
	eventsPage, discoverPage := show("events", loadEvents), show("events-discover", loadEventTypes)
	s.get("/events", eventsPage)
	s.get("/events/discover", discoverPage)
	s.post("/events/discover", ifStillShown(serverInSource, subscribe), discoverPage)
	s.post("/events/trust", ifStillShown(serverInSource, trustSource), eventsPage)
	s.post("/events/retry", retrySubscription, eventsPage)
	s.post("/events/rotate", rotateSubscription, eventsPage)
	s.post("/events/unsubscribe", unsubscribe, eventsPage)
}

type eventsPageData struct {
	admin.Subscriptions
	admin.Servers
	admin.Events
	Older string
}

func loadEvents(c echo.Context) (page eventsPageData, err error) {
	var errs [3]error
	filter := admin.EventFilter{Subscription: formText(c, "subscription"), Before: formText(c, "before"), Limit: eventsPerPage}
	page.Subscriptions, errs[0] = web.Call(c, admin.EventsList, admin.AnyAgent{})
	page.Servers, errs[1] = web.Call(c, admin.ServerList, admin.AnyAgent{})
	page.Events, errs[2] = web.Call(c, admin.EventsLog, filter)
	if shown := page.Events.Events; page.More {
		page.Older = address("/events", "subscription", filter.Subscription, "before", shown[len(shown)-1].ID) + "#stored"
	}
	return page, cmp.Or(errs[:]...)
}

// eventSource reads the field that names an agent and its server at once.
func eventSource(c echo.Context) admin.EventSource {
	agent, server, _ := strings.Cut(formText(c, "source"), "/")
	return admin.EventSource{Agent: agent, Server: server}
}

type eventTypes struct {
	admin.EventSource
	subscription.Listing
	Problem  string
	Remedies []problem.Remedy
}

// loadEventTypes shows a refusal on the page, since most servers have no events. If the server has
// stopped answering since the form was shown, the form's own types are shown, with what was typed.
func loadEventTypes(c echo.Context) (page eventTypes, err error) {
	page.EventSource = eventSource(c)
	if page.Listing, err = web.Call(c, admin.EventsDiscover, page.EventSource); err != nil {
		page.Problem, page.Remedies, page.Types = err.Error(), problem.Remedies(err), nil
		for _, name := range typesInForm(c) {
			page.Types = append(page.Types, subscription.EventType{Name: name})
		}
	}
	return page, nil
}

// typesInForm returns the event types that the form has offered, each of which has a field for its arguments.
func typesInForm(c echo.Context) (names []string) {
	fields, _ := c.FormParams()
	for field := range fields {
		if name, ok := strings.CutPrefix(field, "arguments."); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func subscribe(c echo.Context) error {
	source := eventSource(c)
	wish := admin.NewSubscription{
		Agent: source.Agent, Server: source.Server, Names: slices.Concat(formValues(c, "event_types"), words(c, "unlisted")),
		Mode: formText(c, "mode"), Delivery: formText(c, "delivery"), ServerKey: formText(c, "server_key"), Arguments: map[string]rawjson.Value{},
	}
	for _, name := range typesInForm(c) {
		if err := readArguments(c, "arguments."+name, []string{name}, wish); err != nil {
			return err
		}
	}
	if err := readArguments(c, "unlisted_arguments", words(c, "unlisted"), wish); err != nil {
		return err
	}
	if len(wish.Names) == 0 {
		return problem.InField("event_types", errors.New("tick at least one event type or, if it is not listed, enter its name"))
	}
	return renderCall(c, "events-subscribed", admin.EventsSubscribe, wish)
}

// readArguments gives the named event types the arguments in a field. It refuses arguments that would
// not be used.
func readArguments(c echo.Context, field string, names []string, wish admin.NewSubscription) error {
	text := formText(c, field)
	switch arguments, err := rawjson.Parse([]byte(text)); {
	case text == "":
	case len(names) == 0 || !slices.Contains(wish.Names, names[0]):
		return problem.InField(field, errors.New("these arguments are for an event type that is not chosen: choose it, or clear them"))
	case err != nil || !arguments.IsObject():
		return problem.InField(field, errors.New(`the arguments must be one JSON object, such as {"name":"value"}`))
	default:
		for _, name := range names {
			wish.Arguments[name] = arguments
		}
	}
	return nil
}

func trustSource(c echo.Context) error {
	source := eventSource(c)
	_, err := web.Call(c, admin.PolicyTrust, admin.TrustChange{Agent: source.Agent, Server: source.Server, Trusted: new(true)})
	return redirect(c, err, "/events", "done", "saved")
}

func retrySubscription(c echo.Context) error {
	state, err := web.Call(c, admin.EventsRetry, admin.OfID{ID: c.FormValue("id")})
	return redirect(c, cmp.Or(err, state.RetryErr()), "/events", "done", "retried")
}

func rotateSubscription(c echo.Context) error {
	_, err := web.Call(c, admin.EventsRotate, admin.OfID{ID: c.FormValue("id")})
	return redirect(c, err, "/events", "done", "rotated")
}

func unsubscribe(c echo.Context) error {
	ended, err := web.Call(c, admin.EventsUnsubscribe, admin.OfID{ID: c.FormValue("id")})
	if !ended.ServerTold {
		return redirect(c, err, "/events", "done", "untold")
	}
	return redirect(c, err, "/events", "done", "removed")
}
