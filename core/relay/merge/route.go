package merge

import (
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// routeByName forwards a request that has the alias of a tool or prompt at path. The server's
// list is needed only for an alias that has a digest.
func (m *Merger) routeByName(backends []*backend, r gate.Request, k listKind, path ...string) error {
	wanted, _ := valueAt(r.Message, path...).Text()
	b, name := backendOf(backends, wanted)
	forward := func(name string) error {
		r.Message = replaceText(r.Message, name, path...)
		return b.forward(r)
	}
	switch {
	case b == nil && k == tools && wanted != "":
		return m.inBackground(r, func() error { return m.routeBareName(backends, r, wanted) })
	case b == nil || len(wanted) > maxName:
		return unknownName(k, wanted)
	case alias(b.prefix, name) == wanted:
		return forward(name)
	case !strings.Contains(name, digestMark):
		return unknownName(k, wanted)
	}
	if name, known := b.realName(k, wanted); known {
		return forward(name)
	}
	return m.inBackground(r, func() error {
		if err := b.awaitFetch(r, k); err != nil {
			return err
		}
		if name, known := b.realName(k, wanted); known {
			return forward(name)
		}
		return unknownName(k, wanted)
	})
}

// routeBareName forwards a call that uses a server's own name for a tool, as an MCP App's page
// does. A tool counts even if it is blocked or its server has since failed, so that a page's
// call never goes to another server's tool of the same name.
func (m *Merger) routeBareName(backends []*backend, r gate.Request, name string) error {
	if _, err := m.gather(r, tools, maxSearchAge); err != nil {
		return err
	}
	m.mu.Lock()
	owners := slices.DeleteFunc(slices.Clone(backends), func(b *backend) bool { return !slices.Contains(b.caches[tools].offered, name) })
	m.mu.Unlock()
	switch len(owners) {
	case 0:
		return unknownName(tools, name)
	case 1:
		return owners[0].forward(r)
	}
	return invalid(fmt.Sprintf("several servers have a tool %.100q; call %s or %s", name, alias(owners[0].prefix, name), alias(owners[1].prefix, name)))
}

func unknownName(k listKind, name string) error {
	return invalid(fmt.Sprintf("%.100q is not among the agent's %s; their names have the form SERVER__NAME", name, k.list().Field))
}

// routeQualified forwards a request that has a qualified URI or id at path.
func routeQualified(backends []*backend, r gate.Request, prefix string, path ...string) error {
	b, original := unqualify(backends, prefix, valueAt(r.Message, path...))
	if b == nil {
		return invalid(fmt.Sprintf("%s names none of the agent's servers; it has the form %sSERVER/...", strings.Join(path, "."), prefix))
	}
	r.Message = replaceText(r.Message, original, path...)
	return b.forward(r)
}

// read forwards a resources/read. It also accepts a server's own URI, as a model may find it
// in text, if only one server offers that URI.
func (m *Merger) read(backends []*backend, r gate.Request) error {
	if b, _ := unqualify(backends, scheme, r.Message.Body.Get("uri")); b != nil {
		return routeQualified(backends, r, scheme, "uri")
	}
	uri, _ := r.Message.Body.Get("uri").Text()
	return m.inBackground(r, func() error {
		owners, err := m.offering(r, uri)
		switch {
		case err != nil:
			return err
		case len(owners) == 1:
			return owners[0].forward(r)
		case len(owners) > 1:
			return invalid(fmt.Sprintf("several servers offer this URI; put %s%s/ or %[1]s%[3]s/ before it", scheme, owners[0].name, owners[1].name))
		}
		notFound := &jsonrpc.Error{Code: mcp.CodeResourceNotFound, Message: "no server lists this URI; put " + scheme + "SERVER/ before it to ask one"}
		if mcp.VersionOf(r.Message) != "" {
			notFound.Code = jsonrpc.CodeInvalidParams
		}
		return notFound
	})
}

// offering returns the backends that list a URI, or a template whose fixed start matches it.
func (m *Merger) offering(r gate.Request, uri string) (owners []*backend, err error) {
	for _, k := range []listKind{resources, templates} {
		results, err := m.gather(r, k, maxSearchAge)
		if err != nil {
			return nil, err
		}
		for _, part := range results {
			fits := func(item rawjson.Value) bool {
				_, own := unqualify([]*backend{part.backend}, scheme, item.Get(k.key()))
				prefix, _, varies := strings.Cut(own, "{")
				return own == uri || k == templates && varies && prefix != "" && strings.HasPrefix(uri, prefix)
			}
			if !slices.Contains(owners, part.backend) && slices.ContainsFunc(part.items, fits) {
				owners = append(owners, part.backend)
			}
		}
	}
	return owners, nil
}
