package inbox

import (
	"context"
	"iter"
	"slices"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/store/vault"
)

// List returns an agent's retained cards, oldest first. No agent means all.
func (in *Inbox) List(ctx context.Context, agent string) ([]approval.Card, error) {
	return in.cards(ctx, agent, func(approval.Card) bool { return true })
}

// Card returns one card.
func (in *Inbox) Card(ctx context.Context, id string) (card approval.Card, err error) {
	err = in.vault.View(ctx, func(tx vault.Tx) error {
		agent, err := ownerOf(tx, id)
		if err != nil {
			return err
		}
		ledger, err := load(tx, agent)
		if err == nil {
			card, err = ledger.Card(id, in.now())
		}
		if err == nil {
			card, err = withArguments(tx, card)
		}
		return err
	})
	return card, err
}

// Follow yields each of an agent's pending cards once, oldest first, and then
// waits for more. No agent means all. It skips a card that was settled before
// its turn, and ends with an error: the store's, or why ctx ended.
func (in *Inbox) Follow(ctx context.Context, agent string) iter.Seq2[approval.Card, error] {
	return func(yield func(approval.Card, error) bool) {
		var seen []string
		for {
			card, err := in.next(ctx, agent, &seen)
			if !yield(card, err) || err != nil {
				return
			}
		}
	}
}

// next waits for a pending card that is not among the ids seen, and adds it.
func (in *Inbox) next(ctx context.Context, agent string, seen *[]string) (approval.Card, error) {
	for {
		ledger, err := in.ledger(ctx, agent)
		if err != nil {
			return approval.Card{}, err
		}
		*seen = slices.DeleteFunc(*seen, func(id string) bool { return ledger.Find(id) == nil })
		for i := range ledger.Entries {
			card := ledger.Entries[i].Card.At(in.now())
			if card.State != approval.Pending || slices.Contains(*seen, card.ID) {
				continue
			}
			*seen = append(*seen, card.ID)
			whole, err := in.cards(ctx, card.Agent, func(c approval.Card) bool { return c.ID == card.ID && c.State == approval.Pending })
			if err != nil {
				return approval.Card{}, err
			}
			if len(whole) > 0 {
				return whole[0], nil
			}
		}
		if err := pause(ctx); err != nil {
			return approval.Card{}, err
		}
	}
}

func (in *Inbox) cards(ctx context.Context, agent string, wanted func(approval.Card) bool) (cards []approval.Card, err error) {
	err = in.vault.View(ctx, func(tx vault.Tx) error {
		ledger, err := load(tx, agent)
		if err != nil {
			return err
		}
		cards = slices.DeleteFunc(ledger.Cards(in.now()), func(c approval.Card) bool { return !wanted(c) })
		for i := range cards {
			if cards[i], err = withArguments(tx, cards[i]); err != nil {
				return err
			}
		}
		return nil
	})
	return cards, err
}
