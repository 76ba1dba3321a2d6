package egress

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// ResolvConf is the /etc/resolv.conf of a program that has its own network.
// The guard answers at port 53 of every address.
const ResolvConf = "nameserver 127.0.0.1\nsearch .\noptions use-vc\n"

const (
	dnsPort = 53
	// maxAnswers is how many pairs of name and address are remembered.
	maxAnswers = 4096
	// maxRecords keeps a reply within the 512 bytes that every resolver accepts.
	maxRecords = 8
	maxQuery   = 1232
	ttlSeconds = 30
)

// An answer is an address that the program was given for an allowed name.
type answer struct {
	name string
	ip   netip.Addr
}

// hostName returns a name in the form that Allows expects. It fails for text
// that is no host name, which therefore never reaches a log or a message.
func hostName(text string) (string, bool) {
	name := strings.ToLower(strings.TrimSuffix(text, "."))
	return name, name != "" && len(name) <= 253 && name[0] != '-' && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == ""
}

// allowedHostOf returns the allowed host that an address belongs to. If there is none, it returns the
// name to report in the refusal.
func (g *Guard) allowedHostOf(ip netip.Addr, port int) (host string, allowed bool) {
	if g.Allows(ip.String(), port) {
		return ip.String(), true
	}
	var names []string
	if ip == loopback || ip == netip.IPv6Loopback() {
		names = append(names, "localhost")
	}
	g.mu.Lock()
	for _, a := range slices.Backward(g.answers) {
		if a.ip == ip {
			names = append(names, a.name)
		}
	}
	g.mu.Unlock()
	allows := func(name string) bool { return g.Allows(name, port) }
	if !slices.ContainsFunc(names, allows) {
		names = append(names, hostsFileNames(ip)...)
	}
	if i := slices.IndexFunc(names, allows); i >= 0 {
		return names[i], true
	}
	return append(names, ip.String())[0], false
}

// hostsFileNames returns the names that /etc/hosts has for an address. A program finds those without a DNS query.
func hostsFileNames(ip netip.Addr) (names []string) {
	content, _ := os.ReadFile("/etc/hosts")
	for line := range strings.Lines(string(content)) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		if listed, _ := netip.ParseAddr(fields[0]); listed.Unmap() == ip {
			for _, field := range fields[1:] {
				if name, ok := hostName(field); ok {
					names = append(names, name)
				}
			}
		}
	}
	return names
}

// serveDNS answers the queries on one connection until it ends or a query is malformed.
func (g *Guard) serveDNS(conn net.Conn, tcp bool) {
	buffer := make([]byte, maxQuery)
	for {
		var size int
		var err error
		if !tcp {
			size, err = conn.Read(buffer)
		} else if _, err = io.ReadFull(conn, buffer[:2]); err == nil {
			if size = int(binary.BigEndian.Uint16(buffer)); size > maxQuery {
				return
			}
			_, err = io.ReadFull(conn, buffer[:size])
		}
		var query dnsmessage.Parser
		header, headerErr := query.Start(buffer[:size])
		question, questionErr := query.Question()
		if err != nil || headerErr != nil || questionErr != nil {
			return
		}
		reply := dnsmessage.Message{
			Header:    dnsmessage.Header{ID: header.ID, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true},
			Questions: []dnsmessage.Question{question},
		}
		reply.Answers, reply.RCode = g.resolve(question)
		packed, err := reply.Pack()
		if err != nil {
			return
		}
		if tcp {
			packed = append(binary.BigEndian.AppendUint16(nil, uint16(len(packed))), packed...)
		}
		_, _ = conn.Write(packed) // If it fails, so does the next read.
	}
}

// resolve looks up only allowed names, since a DNS query can itself carry data out of the sandbox.
func (g *Guard) resolve(q dnsmessage.Question) (records []dnsmessage.Resource, code dnsmessage.RCode) {
	name, ok := hostName(q.Name.String())
	switch {
	case !ok || q.Type == dnsmessage.TypePTR:
		return nil, dnsmessage.RCodeNameError
	case !g.Allows(name, 0):
		g.Refused(name)
		return nil, dnsmessage.RCodeNameError
	case q.Type != dnsmessage.TypeA && q.Type != dnsmessage.TypeAAAA:
		return nil, dnsmessage.RCodeSuccess
	}
	ctx, cancel := context.WithTimeout(g.ctx, timeout)
	defer cancel()
	ips, err := g.Lookup(ctx, "ip", name)
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		return nil, dnsmessage.RCodeNameError
	} else if err != nil {
		return nil, dnsmessage.RCodeServerFailure
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, ip := range ips {
		if ip = ip.Unmap(); ip.Is4() != (q.Type == dnsmessage.TypeA) || len(records) == maxRecords {
			continue
		}
		var body dnsmessage.ResourceBody = &dnsmessage.AAAAResource{AAAA: ip.As16()}
		if ip.Is4() {
			body = &dnsmessage.AResource{A: ip.As4()}
		}
		records = append(records, dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: ttlSeconds}, Body: body})
		g.answers = slices.DeleteFunc(g.answers, func(a answer) bool { return a == answer{name, ip} })
		g.answers = append(g.answers[max(0, len(g.answers)+1-maxAnswers):], answer{name, ip})
	}
	return records, dnsmessage.RCodeSuccess
}
