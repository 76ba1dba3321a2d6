package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

func reviewCommand() *cli.Command {
	return &cli.Command{
		Name:        "review",
		Usage:       "review tools whose definitions are new or changed",
		ArgsUsage:   "[SERVER]",
		Description: "It covers every agent, unless one is named. In a terminal it asks about each change.",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "accept", Usage: "accept the change of `TOOL`, or the change with this id"},
			&cli.BoolFlag{Name: "accept-all", Usage: "accept every change"},
			&cli.StringSliceFlag{Name: "dismiss", Usage: "drop the change of `TOOL`, or the change with this id, unaccepted"},
			&cli.BoolFlag{Name: "reset", Usage: "forget SERVER's pins, so that its next listing counts as its first"},
			console.JSONFlag(),
		},
		Action: optionalArg(reviewTools),
	}
}

func reviewTools(c *cli.Context, h *home.Home, name string) error {
	modes := slices.DeleteFunc([]string{"accept", "accept-all", "dismiss", "reset", "json"}, func(flag string) bool { return !c.IsSet(flag) })
	if len(modes) > 1 {
		return fmt.Errorf("--%s and --%s do not go together: give one at a time", modes[0], modes[1])
	}
	if c.Bool("reset") {
		return resetPins(c, h, name)
	}
	reviews, err := findReviews(c.Context, h, name)
	switch {
	case err != nil:
		return err
	case c.IsSet("accept") || c.Bool("accept-all"):
		return acceptReviews(c, h, reviews)
	case c.IsSet("dismiss"):
		return dismissReviews(c, h, reviews)
	case c.Bool("json"):
		return errors.Join(printExactJSON(c, reviews), h.Pins.MarkShown(c.Context, reviews))
	case len(reviews) == 0:
		console.Tell(c, "Nothing awaits review.")
		return nil
	}
	if keys, ctx := openKeyboard(c.Context); keys != nil {
		defer keys.restore()
		if err := askAboutReviews(ctx, keys, h.Pins, reviews); ctx.Err() == nil {
			return err
		}
		return nil
	}
	for _, r := range reviews {
		console.Print(c, describeReview(r))
	}
	console.Tell(c, "Accept with `toolgate tools review --accept TOOL`, or --accept-all.")
	return h.Pins.MarkShown(c.Context, reviews)
}

func findReviews(ctx context.Context, h *home.Home, name string) (reviews []pin.Review, err error) {
	if name != "" {
		if err := server.CheckName("server", name); err != nil {
			return nil, err
		}
	}
	agents := []string{h.NamedAgent}
	if h.NamedAgent == "" {
		if agents, err = h.Agents.List(); err != nil {
			return nil, err
		}
	}
	for _, agent := range agents {
		settings, err := h.Roster.Agent(agent)
		if err != nil {
			return nil, err
		}
		found, err := h.Pins.Reviews(ctx, server.ID{Agent: agent, Name: name}, settings.StrictPinning)
		if err != nil {
			return nil, err
		}
		reviews = append(reviews, found...)
	}
	return reviews, nil
}

func askAboutReviews(ctx context.Context, keys *keyboard, pins *gatestore.Pins, reviews []pin.Review) error {
	for i, r := range reviews {
		answer, err := keys.ask(ctx, "\n"+describeReview(r), fmt.Sprintf("Accept %s (%d of %d)? [y/N] ", shortID(r), i+1, len(reviews)))
		if err != nil {
			return err
		}
		outcome := "Left as it is.\n"
		if strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes") {
			outcome, err = "Accepted.\n", pins.Accept(ctx, person(), r)
		} else {
			err = pins.MarkShown(ctx, reviews[i:i+1])
		}
		if err != nil {
			return err
		}
		keys.say(outcome)
	}
	return nil
}

func acceptReviews(c *cli.Context, h *home.Home, all []pin.Review) (err error) {
	accepted, unseen := pin.SplitByShown(all)
	if !c.Bool("accept-all") {
		if accepted, unseen, err = pin.SelectReviews(all, c.StringSlice("accept")); err != nil {
			return err
		}
	}
	if err := h.Pins.Accept(c.Context, person(), accepted...); err != nil {
		return err
	}
	for _, r := range accepted {
		console.Print(c, "Accepted: "+headline(r)+"\n"+describeChange(r))
	}
	for _, r := range unseen {
		console.Print(c, "NOT accepted: "+describeReview(r))
	}
	if len(all) == 0 {
		console.Tell(c, "Nothing awaits review.")
	}
	if len(unseen) == 0 {
		return nil
	}
	return errors.Join(errors.New("what is marked NOT accepted arrived after you last looked: read it, then run the command again to accept it too"), h.Pins.MarkShown(c.Context, unseen))
}

func dismissReviews(c *cli.Context, h *home.Home, all []pin.Review) error {
	seen, unseen, err := pin.SelectReviews(all, c.StringSlice("dismiss"))
	if err != nil {
		return err
	}
	chosen := slices.Concat(seen, unseen)
	if err := h.Pins.Dismiss(c.Context, person(), chosen...); err != nil {
		return err
	}
	for _, r := range chosen {
		console.Print(c, "Dismissed: "+headline(r))
	}
	return nil
}

func resetPins(c *cli.Context, h *home.Home, name string) error {
	if name == "" {
		return errors.New("name the server whose pins to forget: `toolgate tools review SERVER --reset`")
	}
	id, err := h.Server(name)
	if err != nil {
		return err
	}
	err = h.Pins.Reset(c.Context, person(), id)
	return conclude(c, err, fmt.Sprintf("Forgot the pins of server %s of agent %s. Its next listing counts as its first.", id.Name, id.Agent))
}

func shortID(r pin.Review) string { return r.ID[:pin.ShortID] }

func headline(r pin.Review) string {
	what := "has changed"
	if r.New {
		what = "is new"
	}
	return fmt.Sprintf("%s of agent %s %s (%s)", plaintext.Line(r.Server+"."+r.Tool), r.Agent, what, shortID(r))
}

func describeReview(r pin.Review) string {
	text := headline(r) + "\n"
	if r.Held {
		text += "  It is hidden and refused until you accept it.\n"
	}
	if r.ClaimsSafer {
		text += "  It claims to be safer than before, and keeps its earlier effect until you accept it.\n"
	}
	if !r.Listed {
		text += "  The server's last listing does not have this definition.\n"
	}
	return text + describeChange(r)
}

// describeChange starts each line of the server's with a sign of ours, so that
// none can pass for one of Toolgate's.
func describeChange(r pin.Review) string {
	var out strings.Builder
	for _, reason := range r.Reasons {
		fmt.Fprintf(&out, "  The injection scan found: %s\n", reason)
	}
	value := func(sign string, v rawjson.Value) {
		for line := range strings.Lines(plaintext.JSON(v)) {
			fmt.Fprintf(&out, "    %s %s\n", sign, strings.TrimSuffix(line, "\n"))
		}
	}
	for _, difference := range r.Differences {
		names := make([]string, len(difference.Path))
		for i, quoted := range difference.Path {
			names[i] = string(quoted[1 : len(quoted)-1])
		}
		fmt.Fprintf(&out, "  .%s\n", plaintext.Line(strings.Join(names, ".")))
		value("-", difference.Before)
		value("+", difference.After)
	}
	return out.String()
}
