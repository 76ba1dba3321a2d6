package web_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/store/config"
)

func TestTheAPISpeaksJSONRPC(t *testing.T) {
	s := newHarness(t, config.Gateway{})
	token := s.user("ada", accounts.Admin)
	call := func(rest string) string { return `{"jsonrpc":"2.0","id":"a","method":` + rest + `}` }
	for body, want := range map[string]string{
		``:                                     `"id":null,"error":{"code":-32700`,
		`{"jsonrpc":`:                          `"id":null,"error":{"code":-32700`,
		`[]`:                                   `{"jsonrpc":"2.0","id":null,"error":{"code":-32600`,
		`[1,` + whoami + `]`:                   `"}},{"jsonrpc":"2.0","id":1,"result":{"name":"ada"`,
		`{"jsonrpc":"2.0","id":1,"result":{}}`: `"code":-32600`,
		call(`"users.purge"`):                  `"id":"a","error":{"code":-32601`,
		call(`"users.list","params":null`):     `"result":{"users":[`,
		call(`"users.add","params":{"name":"bob","role":"member","pasword":"hush"}`):    `no parameter \"pasword\"","data":{"field":"pasword","code":"invalid"}`,
		call(`"users.add","params":{"name":"bob","role":"hush"}`):                       `"data":{"field":"role","code":"invalid"}`,
		call(`"users.add","params":{"name":"bob","role":"member","password":["hush"]}`): `"data":{"field":"password","code":"invalid"}`,
		call(`"users.add","params":{"name":"bob","role":"member","password":"hush"}`):   `"data":{"field":"password","code":"invalid"}`,
		call(`"users.add","params":{"name":"bob","role":"member","role":"admin"}`):      `"code":-32700`,
		call(`"users.remove","params":{"name":"ada"}`):                                  `"code":-32000,"message":"the last administrator`,
	} {
		if got := s.want(200, "POST /rpc", body, token).Body.String(); !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("%s\n got %s\nwant %s", body, got, want)
		}
	}
	s.want(204, "POST /rpc", `{"jsonrpc":"2.0","method":"account.whoami"}`, token)
}

func TestADemotionHoldsForTheRestOfItsBatch(t *testing.T) {
	s := newHarness(t, config.Gateway{})
	s.user("root", accounts.Admin)
	got := s.want(200, "POST /rpc", `[
		{"jsonrpc":"2.0","id":1,"method":"users.set_role","params":{"name":"ada","role":"member"}},
		{"jsonrpc":"2.0","id":2,"method":"users.list"}]`, s.user("ada", accounts.Admin)).Body.String()
	if !strings.Contains(got, `"id":1,"result"`) || !strings.Contains(got, `"id":2,"error":{"code":-32003`) {
		t.Error(got)
	}
}
