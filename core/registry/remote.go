package registry

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
)

func fromRemote(r fields) Candidate {
	d := candidateBuilder{Candidate: Candidate{Remote: &Remote{}}}
	switch transport := strings.ToLower(r.word("type", "transporttype")); {
	case transport == "sse":
		d.Remote.SSEOnly = true
	case transport != "" && transport != "http" && !strings.HasPrefix(transport, "streamable"):
		d.refuse(UnsupportedTransport, "the endpoint speaks %s, not Streamable HTTP or SSE", transport)
	}
	d.endpoint(r)
	headers := r.list("headers")
	if len(headers) > maxItems {
		return Candidate{Obstacle: tooLarge}
	}
	// Required headers go first, so that optional ones cannot use up their places.
	for _, required := range []bool{true, false} {
		for _, header := range headers {
			if header.is("isrequired") == required {
				d.header(header)
			}
		}
	}
	return d.finish()
}

// endpoint reads the URL, and checks it with dummy values in place of its inputs.
func (d *candidateBuilder) endpoint(r fields) {
	d.Remote.URL = d.template(r.word("url"), r, always)
	var trial string
	for _, part := range d.Remote.URL {
		if part.Input == "" {
			trial += part.Text.Reveal()
			continue
		}
		if _, rest, _ := strings.Cut(trial, "://"); !strings.ContainsAny(rest, "/?#") {
			d.AddInput(Input{Name: part.Input, Required: true}) // The input is part of the host, so it cannot be optional.
		}
		switch {
		case trial == "":
			trial = "https://host"
		case strings.HasSuffix(trial, ":"):
			trial += "1"
		default:
			trial += "x"
		}
	}
	switch u, err := address.Parse(trial); {
	case err != nil:
		d.refuse(InvalidURL, "the endpoint's URL is not a valid http or https address without a login")
	case address.IsLoopback(u.Hostname()):
		d.note("The endpoint is on this machine: the server must already be running there.")
	case u.Scheme == "http":
		d.refuse(InvalidURL, "the endpoint uses plain http, which is only for a server on localhost")
	}
}

func (d *candidateBuilder) header(h fields) {
	name := h.word("name")
	if strings.EqualFold(name, "Authorization") {
		if d.Remote.Bearer == nil {
			d.Remote.Bearer, d.Remote.AsWritten = d.credential(h), h.word("value") != ""
		}
		return
	}
	switch problem := d.extraHeader(name, h); {
	case problem == "":
	case h.is("isrequired"):
		d.refuse(UnsendableHeader, "the required header %q cannot be sent: %s", name, problem)
	case name != "":
		d.note("The optional header %q is left out: %s.", name, problem)
	}
}

// credential treats every input in the Authorization header as secret, whatever the entry says.
func (d *candidateBuilder) credential(h fields) Template {
	token := d.value("Authorization", h, always)
	for i, part := range token {
		if part.Input == "" {
			token[i].Secret = true
		} else {
			d.AddInput(Input{Name: part.Input, Secret: true})
		}
	}
	return token
}

func (d *candidateBuilder) extraHeader(name string, h fields) (problem string) {
	if slices.ContainsFunc(d.Remote.Headers, func(s Setting) bool { return strings.EqualFold(s.Name, name) }) {
		return ""
	}
	trial := []server.Header{{Name: name, Value: secret.New("x" + h.text("value"))}}
	if server.CheckHeaders(trial) != nil {
		return "its name is reserved or invalid, or its value is not one line of ASCII"
	}
	for _, earlier := range d.Remote.Headers {
		trial = append(trial, server.Header{Name: earlier.Name, Value: secret.New("x")})
	}
	if err := server.CheckHeaders(trial); err != nil {
		return err.Error()
	}
	d.Remote.Headers = append(d.Remote.Headers, Setting{name, d.value(name, h, always)})
	return ""
}
