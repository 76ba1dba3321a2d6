package tomlconfig

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/config"
)

func readGateway(n node, g *config.Gateway) {
	if listen := n.get("listen"); listen.present() {
		g.Listen = listen.text()
		_, port, err := net.SplitHostPort(g.Listen)
		if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
			listen.fail(`listen must be an address and a port, such as "127.0.0.1:18889"`)
		}
	}
	if public := n.get("public_url"); public.text() != "" {
		g.PublicURL = readOrigin(public)
	}
	g.AllowedOrigins = each(n.get("allowed_origins"), readOrigin)
	g.TrustedProxies = each(n.get("trusted_proxies"), readRange)

	metadata := n.get("serve_client_metadata")
	g.ServeClientMetadata = metadata.boolean()
	if public, err := address.Parse(g.PublicURL); g.ServeClientMetadata && (err != nil || public.Scheme != "https") {
		metadata.fail("serve_client_metadata needs a public_url that starts with https://, where providers can fetch the document")
	}
	if exposed := n.get("sso").get("client_secret"); exposed.present() {
		exposed.fail("the client secret does not belong in this file: remove it, and seal it with `toolgate user sso-secret`")
	}
	if sso := n.get("sso").table(inSSO); sso.present() {
		readSSO(sso, &g.SSO)
	}
}

func readOrigin(n node) string {
	origin, err := address.ParseOrigin(n.text())
	n.check(err)
	return origin
}

func readRange(n node) netip.Prefix {
	if one, err := netip.ParseAddr(n.text()); err == nil {
		return netip.PrefixFrom(one.Unmap(), one.Unmap().BitLen())
	}
	prefix, err := netip.ParsePrefix(n.text())
	if err != nil {
		n.fail(`%s takes addresses and ranges, such as "127.0.0.1" or "10.0.0.0/8"`, n.key)
	}
	return prefix.Masked()
}

func readSSO(n node, sso *config.SSO) {
	issuer := n.require("issuer", "[gateway.sso]")
	sso.Issuer = issuer.text()
	sso.ClientID = n.require("client_id", "[gateway.sso]").text()
	sso.AllowPrivate = each(n.get("allow_private"), node.text)
	_, err := address.NewScope(sso.Issuer, sso.AllowPrivate)
	issuer.check(err)

	if scopes := n.get("scopes"); scopes.present() {
		if sso.Scopes = each(scopes, node.text); !slices.Contains(sso.Scopes, "openid") {
			sso.Scopes = append([]string{"openid"}, sso.Scopes...)
		}
	}
	sso.NameClaim = cmp.Or(n.get("name_claim").text(), sso.NameClaim)
	sso.RoleClaim = cmp.Or(n.get("role_claim").text(), sso.RoleClaim)
	sso.Admins = each(n.get("admins"), node.text)
	sso.Managers = each(n.get("managers"), node.text)
	sso.Members = each(n.get("members"), node.text)
	if len(sso.Admins)+len(sso.Managers)+len(sso.Members) == 0 {
		n.fail("[gateway.sso] lets nobody in: list values of the claim %q in admins, managers or members", sso.RoleClaim)
	}
}
