package web

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/core/automation/events"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/rawjson"
)

// ReceiveEvents mounts the callback for servers' webhooks. Only a delivery's
// signature is checked, not its host, its origin or the anonymous rate limit.
func (s *Server) ReceiveEvents(gateway *events.Receiver) {
	s.echo.POST(subscription.CallbackPath+":id", func(c echo.Context) error {
		r := c.Request()
		body, err := io.ReadAll(io.LimitReader(r.Body, events.MaxDelivery+1))
		if err != nil {
			return c.String(http.StatusBadRequest, "the body was cut short\n")
		}
		challenge, err := gateway.Receive(r.Context(), events.WebhookRequest{
			Subscription: c.Param("id"), RemoteID: r.Header.Get("X-MCP-Subscription-Id"),
			SignedMessage: subscription.SignedMessage{
				ID: r.Header.Get("Webhook-Id"), Timestamp: r.Header.Get("Webhook-Timestamp"),
				Signatures: strings.Join(r.Header.Values("Webhook-Signature"), " "), Body: body,
			},
		})
		status, text := deliveryStatus(err), "the gateway cannot store events now; its log says why"
		switch status {
		case http.StatusOK:
			return c.JSONBlob(status, rawjson.Object{}.With("challenge", challenge).Value())
		case http.StatusServiceUnavailable:
			s.options.Log.Error().Err(err).Msg("could not store an event")
		case http.StatusTooManyRequests:
			c.Response().Header().Set("Retry-After", "60")
			fallthrough
		default:
			text = err.Error()
		}
		return c.String(status, text+"\n")
	})
}

func deliveryStatus(err error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, events.ErrMalformed):
		return http.StatusBadRequest
	case errors.Is(err, subscription.ErrForged), errors.Is(err, subscription.ErrStale), errors.Is(err, events.ErrUnknownRemoteID):
		return http.StatusUnauthorized
	case errors.Is(err, events.ErrUnknown):
		return http.StatusNotFound
	case errors.Is(err, events.ErrTerminated), errors.Is(err, events.ErrNotSubscribed):
		return http.StatusGone
	case errors.Is(err, events.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, events.ErrRateLimited):
		return http.StatusTooManyRequests
	}
	return http.StatusServiceUnavailable
}
