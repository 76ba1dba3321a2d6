package gateway

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/console"
	"github.com/toolgate/toolgate/apps/internal/home"
	"github.com/toolgate/toolgate/core/catalogue"
	"github.com/toolgate/toolgate/core/signin"
)

// prepareConnect adds to a request what an install or the catalogue knows of its
// server. An aggregator's notice comes now, before the person consents to anything.
func prepareConnect(c *cli.Context, h *home.Home, request *signin.Request) error {
	if err := askDeclared(c, h, request); err != nil {
		return err
	}
	stored, err := h.SignIn.Stored(c.Context, request.ID)
	if err != nil {
		return err
	}
	var notice string
	if request.URL, notice = catalogue.Endpoint(request.ID.Name, request.URL, stored); notice != "" {
		console.Tell(c, notice)
	}
	return nil
}

// askDeclared completes a request to connect an installed server with the
// headers and URL variables that its entry declares and that have no value yet.
func askDeclared(c *cli.Context, h *home.Home, request *signin.Request) error {
	plan, found, err := h.Roster.Unfinished(c.Context, request.ID)
	if err != nil || !found {
		return err
	}
	if plan.Values, err = askValues(c, plan.Wanted(*request), plan.Values); err != nil {
		return err
	}
	lacking, err := plan.Complete(request)
	if err != nil || len(lacking) == 0 {
		return err
	}
	for i, name := range lacking {
		if lacking[i] = "--header '" + name + ": VALUE'"; name == "" {
			lacking[i] = "its whole URL after the name"
		}
	}
	return fmt.Errorf("%s needs values that were not given when it was installed: give %s", request.ID.Name, strings.Join(slices.Compact(lacking), " and "))
}
