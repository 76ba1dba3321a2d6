package config_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/toolgate/toolgate/core/store/config"
)

func TestByDefaultTheGatewayListensOnLoopbackAndTrustsNobody(t *testing.T) {
	g := config.Default().Gateway
	if !netip.MustParseAddrPort(g.Listen).Addr().IsLoopback() || len(g.TrustedProxies)+len(g.Origins()) > 0 {
		t.Errorf("got %+v", g)
	}
}

func TestThePublicOriginComesFirst(t *testing.T) {
	g := config.Gateway{PublicURL: "https://public.test", AllowedOrigins: []string{"https://other.test"}}
	if got := g.Origins(); !slices.Equal(got, []string{"https://public.test", "https://other.test"}) {
		t.Errorf("got %q", got)
	}
}
