package registryhttp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

const fetchTimeout = 30 * time.Second

// Fetcher downloads the documents that servers are imported from. It implements [ports.Fetcher].
type Fetcher struct {
	// Client returns the guarded client for an address.
	Client func(url secret.Text) (*http.Client, error)
}

// Fetch implements [ports.Fetcher].
func (f Fetcher) Fetch(ctx context.Context, url secret.Text, limit int) ([]byte, error) {
	client, err := f.Client(url)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url.Reveal(), nil)
	if err != nil {
		return nil, address.RedactError(err)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, address.RedactError(err)
	}
	defer response.Body.Close()

	host := request.URL.Host
	switch status := response.StatusCode; {
	case status == http.StatusNotFound:
		return nil, fmt.Errorf("%s: %w; if it is private, download the file and import that", host, ports.ErrNoDocument)
	case status != http.StatusOK, response.Header.Get("Content-Type") == "text/event-stream":
		return nil, problem.New(problem.Invalid, "%s answers with status %d and no document", host, status).With(
			problem.Advise("download the file and import that"),
			problem.Do("if this is a server's own address, connect it", problem.ConnectServer, "", "NAME", "URL"))
	}
	content, err := io.ReadAll(io.LimitReader(response.Body, int64(limit)+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("read from %s: %w", host, address.RedactError(err))
	case len(content) > limit:
		return nil, fmt.Errorf("the document at %s is larger than %d KiB; check the address", host, limit>>10)
	}
	return files.DecodeText(content)
}
