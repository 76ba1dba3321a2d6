package install_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
)

func (w *world) addAgents(names ...string) {
	for _, name := range names {
		_, err := w.agents.Create(name, "")
		w.must(err)
	}
}

func (w *world) effectsOf(name string) int {
	settings, err := w.agents.Get(name)
	w.must(err)
	return len(settings.Policy.ToolEffects)
}

func TestABorrowerHasTheCataloguesSettingsWhileItHasThatPackage(t *testing.T) {
	w := newWorld(t)
	w.addAgents("ada", "rex")
	id := w.install(command("npx @playwright/mcp"))
	w.must(w.Share(t.Context(), id, []string{"ada", "rex"}, ""))
	if all := w.effectsOf(agent.Default); all == 0 || w.effectsOf("ada") != all {
		t.Fatalf("ada has %d of the owner's %d effects", w.effectsOf("ada"), all)
	}
	_, err := w.Unshare(t.Context(), id, []string{"rex"}, "")
	w.must(err)
	w.must(w.HandOver(t.Context(), id, "ada", ""))

	heir := server.ID{Agent: "ada", Name: id.Name}
	_, err = w.PlanUpgrade(t.Context(), nil, id, "9.9.9")
	w.refuses(err, "borrows server tool from ada")
	upgrade, err := w.PlanUpgrade(t.Context(), nil, heir, "9.9.9")
	w.must(err)
	trial, err := w.Try(t.Context(), upgrade)
	w.must(err)
	w.must(w.Upgrade(t.Context(), trial, ""))
	if both := w.servers(); both[1].Owner != "ada" || both[1].Command.Args[0].Reveal() != "@playwright/mcp@9.9.9" || !both[1].Updated.Equal(both[0].Updated) {
		t.Errorf("the borrower runs %s", both[1].Command.Args[0].Reveal())
	}

	_, err = w.Add(t.Context(), heir, server.Command{Program: "other"}, install.AddOptions{})
	w.must(err)
	if diff := cmp.Diff([]int{0, 0, 0}, []int{w.effectsOf(agent.Default), w.effectsOf("ada"), w.effectsOf("rex")}); diff != "" {
		t.Errorf("effects that are left (-want +got):\n%s", diff)
	}
}

func TestAServerIsSharedWithAllOrNone(t *testing.T) {
	w := newWorld(t)
	w.addAgents("ada", "rex")
	id := w.install(command("npx a"))
	_, err := w.Add(t.Context(), server.ID{Agent: "rex", Name: "TOOL"}, server.Command{Program: "b"}, install.AddOptions{})
	w.must(err)
	w.refuses(w.Share(t.Context(), id, []string{"ada", "rex"}, ""), "rex already has a server")
	w.refuses(w.Share(t.Context(), id, []string{"ada", id.Agent}, ""), "owns server")
	w.log.Fail(errors.New("disk full"))
	w.refuses(w.Share(t.Context(), id, []string{"ada"}, ""), "disk full")
	if len(w.servers()) != 2 {
		t.Errorf("there are %d servers", len(w.servers()))
	}
}

func TestWithoutTheAuditLogAnAgentIsPausedButNotResumed(t *testing.T) {
	w := newWorld(t)
	w.log.Fail(errors.New("disk full"))
	_, err := w.Pause(t.Context(), agent.Default, "ada")
	w.refuses(err, "disk full")
	_, err = w.Resume(t.Context(), agent.Default, "ada")
	w.refuses(err, "disk full")
	if paused, err := w.Paused(t.Context()); err != nil || paused[agent.Default] == nil {
		t.Errorf("paused: %v, %v", paused, err)
	}
}

func TestAServerIsToldOnlyOfACertainRemovalAndWhileTheCredentialsLast(t *testing.T) {
	w := newWorld(t)
	w.addAgents("ada")
	id := w.install(command("npx a"))
	w.must(w.Share(t.Context(), id, []string{"ada"}, ""))
	var told []string
	w.BeforeRemove = func(_ context.Context, id server.ID, _ string) error {
		told = append(told, fmt.Sprint(id.Key(), " of ", len(w.servers())))
		return errors.New("it is down")
	}
	_, err := w.Remove(t.Context(), id, "")
	w.refuses(err, "first hand it over")
	_, err = w.RemoveAgent(t.Context(), id.Agent, "")
	w.refuses(err, "first hand it over")
	_, err = w.Unshare(t.Context(), id, nil, "")
	w.must(err)
	_, err = w.RemoveAgent(t.Context(), id.Agent, "")
	w.must(err)
	if diff := cmp.Diff([]string{"ada/tool of 2", "default/ of 1"}, told); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
