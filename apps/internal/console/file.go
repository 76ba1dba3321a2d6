package console

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/toolgate/toolgate/core/store/secret"
)

// maxSecretFile has room for the most headers, each of the greatest size.
const maxSecretFile = 512 << 10

// ReadSecretFile reads a file's text without the space around it. No error
// repeats the path, which may be the secret itself.
func ReadSecretFile(path string) (secret.Text, error) {
	file, err := os.Open(path)
	if err != nil {
		return secret.Text{}, fmt.Errorf("open its file: %w", errors.Unwrap(err))
	}
	defer file.Close()
	text, err := ReadText(file, maxSecretFile)
	return secret.New(strings.TrimSpace(text)), err
}
