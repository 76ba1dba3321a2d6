package web

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// Seal lets a form carry a secret to its next step without the page holding it.
// The key comes from the request's credential, which neither a page nor the store has.
func Seal(c echo.Context, value secret.Text) string {
	return base64.RawURLEncoding.EncodeToString(visitOf(c).sealer().Seal([]byte(value.Reveal()), nil))
}

// Unseal opens what [Seal] gave to the same session.
func Unseal(c echo.Context, sealed string) (secret.Text, error) {
	box, _ := base64.RawURLEncoding.DecodeString(sealed) // what is cut short does not open
	value, err := visitOf(c).sealer().Open(box, nil)
	if err != nil {
		return secret.Text{}, errors.New("what you entered earlier is no longer known: enter it again")
	}
	return secret.New(string(value)), nil
}

func (v *visit) sealer() ports.Sealer {
	return v.server.options.NewSealer(sha256.Sum256([]byte("seal " + v.session.Reveal() + v.token.Reveal())))
}
