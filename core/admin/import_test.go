package admin_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// intranet notes what it is asked for, and refuses as the guard does a private name.
type intranet []string

func (n *intranet) Fetch(_ context.Context, url secret.Text, _ int) ([]byte, error) {
	*n = append(*n, url.Reveal())
	return nil, fmt.Errorf("%s (10.1.2.3) is on a private network", url.Reveal())
}

func TestAMemberNeitherReachesNorMapsThePrivateNetwork(t *testing.T) {
	var asked intranet
	api := admin.New(admin.Dependencies{
		Fetcher: func([]string) ports.Fetcher { return &asked },
		Servers: install.New(install.Config{CommandLine: commandline.Relays{}}),
	})
	preview := func(caller accounts.Caller, url string) error {
		_, err := admin.ImportPreview.Call(t.Context(), api, caller, admin.Import{Agent: "nova", Source: admin.Source{URL: secret.New(url)}})
		return err
	}
	for _, url := range []string{"https://10.1.2.3/", "https://[::ffff:127.0.0.1]/", "https://[fd00::1]/", "app.localhost/x", "http://wiki.test/"} {
		if err := preview(member, url); !errors.Is(err, admin.ErrForbidden) || len(asked) > 0 {
			t.Errorf("%s: %v, after asking for %v", url, err, asked)
		}
	}
	if err := preview(member, "https://wiki.test/"); len(asked) != 1 || strings.Contains(err.Error(), "10.1.2.3") {
		t.Errorf("a member is told: %v", err)
	}
	if err := preview(root, "https://wiki.test/"); !strings.Contains(err.Error(), "10.1.2.3") {
		t.Errorf("an administrator is told: %v", err)
	}
}
