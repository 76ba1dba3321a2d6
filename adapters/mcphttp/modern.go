package mcphttp

import (
	"net/http"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

func (c *connection) modernPost(m jsonrpc.Message, version string) *exchange {
	header := c.header(acceptBoth, nil)
	header[versionHeader] = []string{version}
	for _, mirrored := range mcp.Mirror(m, c.schemas.ParamsOf(m)) {
		header.Set(mirrored.Name, mirrored.Value)
	}
	return &exchange{method: http.MethodPost, url: c.url, header: header, body: m.Raw}
}

// callModern sends the request, and once more if the server finds fault with
// its mirrored headers and a new listing may put them right.
func (k *call) callModern() error {
	if known := k.modernVersion.Load(); known == nil || *known != k.version {
		k.modernVersion.Store(new(k.version))
	}
	listing := mcp.SchemaListing(k.request.Method)
	var mismatch jsonrpc.Message
	err := k.post(k.request, k.modernPost(k.request, k.version), func(response jsonrpc.Message) {
		if listing != "" && response.Code() == mcp.CodeHeaderMismatch {
			mismatch = response
			return
		}
		k.answer(k.learn(k.request.Method, response))
	})
	if !mismatch.Failed {
		return err
	}
	if err := k.list(listing); err != nil {
		k.Log.Warn().Err(err).Str("method", listing).Msg("could not list again after a header mismatch")
		k.answer(mismatch)
		return nil
	}
	return k.post(k.request, k.modernPost(k.request, k.version), k.answer)
}

func (k *call) list(method string) error {
	meta := mcp.Meta(k.request).Without("progressToken").Value()
	return mcp.WalkPages(func(params rawjson.Object) (rawjson.Object, error) {
		request := jsonrpc.NewRequest(jsonrpc.NewID(), method, params.With("_meta", meta))
		var page jsonrpc.Message
		err := k.post(request, k.modernPost(request, k.version), func(response jsonrpc.Message) { page = k.learn(method, response) })
		if err != nil {
			return nil, err
		}
		return page.Body, page.Err()
	})
}

func (c *connection) learn(method string, response jsonrpc.Message) jsonrpc.Message {
	return c.schemas.Learn(method, response, func(name string, cause error) {
		c.Log.Warn().Err(cause).Str("host", c.host).Str("name", name).Msg("left out of " + method)
	})
}
