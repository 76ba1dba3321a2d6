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

// routeByName passes on a request that has the alias of a tool or prompt at a path.
// Only an alias with a digest needs the server's list.
func (v *Merger) routeByName(members []*member, r gate.Request, k kind, path ...string) error {
	wanted, _ := at(r.Message, path...).Text()
	m, name := ownerOf(members, wanted)
	forward := func(name string) error {
		r.Message = put(r.Message, name, path...)
		return m.forward(r)
	}
	switch {
	case m == nil && k == tools && wanted != "":
		return v.aside(r, func() error { return v.routeBareName(members, r, wanted) })
	case m == nil || len(wanted) > maxName:
		return unknownName(k, wanted)
	case alias(m.prefix, name) == wanted:
		return forward(name)
	case !strings.Contains(name, digestMark):
		return unknownName(k, wanted)
	}
	if name, known := m.realName(k, wanted); known {
		return forward(name)
	}
	return v.aside(r, func() error {
		if err := m.awaitTake(r, k); err != nil {
			return err
		}
		if name, known := m.realName(k, wanted); known {
			return forward(name)
		}
		return unknownName(k, wanted)
	})
}

// routeBareName passes on a call that has a server's own name for a tool, as an MCP App's page
// sends it. A tool counts even if it is blocked or its server has since failed, so that a
// page's call never falls to another server's tool of that name.
func (v *Merger) routeBareName(members []*member, r gate.Request, name string) error {
	if _, err := v.gather(r, tools, recent); err != nil {
		return err
	}
	v.mu.Lock()
	owners := slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return !slices.Contains(m.shelves[tools].offered, name) })
	v.mu.Unlock()
	switch len(owners) {
	case 0:
		return unknownName(tools, name)
	case 1:
		return owners[0].forward(r)
	}
	return invalid(fmt.Sprintf("several servers have a tool %.100q; call %s or %s", name, alias(owners[0].prefix, name), alias(owners[1].prefix, name)))
}

func unknownName(k kind, name string) error {
	return invalid(fmt.Sprintf("%.100q is not among the agent's %s; their names have the form SERVER__NAME", name, k.list().Field))
}

// routeByMark passes on a request that has a marked URI or id at a path.
func routeByMark(members []*member, r gate.Request, opening string, path ...string) error {
	m, original := unmark(members, opening, at(r.Message, path...))
	if m == nil {
		return invalid(fmt.Sprintf("%s names none of the agent's servers; it has the form %sSERVER/...", strings.Join(path, "."), opening))
	}
	r.Message = put(r.Message, original, path...)
	return m.forward(r)
}

// read also takes a server's own URI, as a model finds it in text, if only one server offers it.
func (v *Merger) read(members []*member, r gate.Request) error {
	if m, _ := unmark(members, scheme, r.Message.Body.Get("uri")); m != nil {
		return routeByMark(members, r, scheme, "uri")
	}
	uri, _ := r.Message.Body.Get("uri").Text()
	return v.aside(r, func() error {
		owners, err := v.offering(r, uri)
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

// offering returns the members that list a URI, or a template that opens as it does.
func (v *Merger) offering(r gate.Request, uri string) (owners []*member, err error) {
	for _, k := range []kind{resources, templates} {
		stocks, err := v.gather(r, k, recent)
		if err != nil {
			return nil, err
		}
		for _, s := range stocks {
			fits := func(item rawjson.Value) bool {
				_, own := unmark([]*member{s.member}, scheme, item.Get(k.key()))
				opening, _, varies := strings.Cut(own, "{")
				return own == uri || k == templates && varies && opening != "" && strings.HasPrefix(uri, opening)
			}
			if !slices.Contains(owners, s.member) && slices.ContainsFunc(s.items, fits) {
				owners = append(owners, s.member)
			}
		}
	}
	return owners, nil
}
