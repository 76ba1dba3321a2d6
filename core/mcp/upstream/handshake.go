package upstream

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// handshake is one attempt to open a session.
type handshake struct {
	hello       hello
	opener      jsonrpc.Message // the request that needs the session
	modernFirst bool
}

// negotiate returns a session that the caller holds.
func (l *Link) negotiate(ctx context.Context, h handshake) (*session, error) {
	if !h.modernFirst {
		return l.dial(ctx, h, h.initializeOrDiscover)
	}
	first, cancel := l.withPatience(ctx, deafPatience, errors.New("the server is silent"))
	defer cancel()
	s, err := l.dial(first, h, h.discoverOrInitialize)
	if _, answered := errors.AsType[*jsonrpc.Error](err); !answered && mayBeOtherEra(ctx, err) {
		return l.dial(ctx, h, h.initialize) // some legacy servers exit or go deaf unless initialize comes first
	}
	return s, err
}

func mayBeOtherEra(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, mcp.ErrUnreachable)
}

func (h handshake) initializeOrDiscover(ctx context.Context, s *session) (greeting, error) {
	g, err := h.initialize(ctx, s)
	if !mayBeOtherEra(ctx, err) {
		return g, err
	}
	if understood(err) { // so this is probably a legacy server, which may ignore server/discover
		var cancel context.CancelFunc
		ctx, cancel = s.link.withPatience(ctx, s.probePatience(), context.DeadlineExceeded)
		defer cancel()
	}
	if g, discoverErr := h.discover(ctx, s); discoverErr == nil || errors.Is(discoverErr, mcp.ErrUnreachable) && ctx.Err() == nil {
		return g, discoverErr
	}
	return g, err
}

// understood reports whether initialize was refused in a way that no modern server would.
func understood(err error) bool {
	refusal, answered := errors.AsType[*jsonrpc.Error](err)
	modern := []int64{jsonrpc.CodeUnknownMethod, mcp.CodeHeaderMismatch, mcp.CodeUnsupportedVersion}
	return answered && !slices.Contains(modern, refusal.Code)
}

func (h handshake) discoverOrInitialize(ctx context.Context, s *session) (greeting, error) {
	probe, stop := context.WithCancel(ctx)
	defer stop()
	var (
		discovered  greeting
		discoverErr error
		probed      = make(chan struct{})
	)
	s.link.work.Go(func() {
		defer close(probed)
		discovered, discoverErr = h.discover(probe, s)
	})
	if s.probedInTime(probed) && !mayBeOtherEra(ctx, discoverErr) {
		return discovered, discoverErr
	}
	// Once initialize is out, its verdict counts: it may have fixed the era of a server that has both.
	g, err := h.initialize(ctx, s)
	if err != nil && s.probedInTime(probed) && discoverErr == nil {
		return discovered, nil
	}
	return g, err
}

func (h handshake) initialize(ctx context.Context, s *session) (greeting, error) {
	request := h.opener
	if request.Method != mcp.Initialize {
		request = h.hello.initializeRequest()
	}
	answer, err := s.fetch(ctx, request)
	version, _ := answer.Body.Get("protocolVersion").Text()
	return newGreeting(legacyEra, version, request, answer), err
}

// discover asks a second time if the server names another version.
func (h handshake) discover(ctx context.Context, s *session) (greeting, error) {
	request := h.opener
	if request.Method != mcp.Discover || mcp.VersionOf(request) == "" {
		request = h.discoverRequest(mcp.ModernVersion)
	}
	answer, err := s.fetch(ctx, request)
	if answer.Code() == mcp.CodeUnsupportedVersion {
		if version := modernAmong(answer.Body.Get("data").Get("supported")); version != "" {
			request = h.discoverRequest(version)
			answer, err = s.fetch(ctx, request)
		}
	}
	if err == nil && modernAmong(answer.Body.Get("supportedVersions")) == "" {
		err = errors.New("the server lists no modern protocol version")
	}
	return newGreeting(modernEra, mcp.VersionOf(request), request, answer), err
}

func (h handshake) discoverRequest(version string) jsonrpc.Message {
	params := rawjson.Object{}.With("_meta", h.hello.stamp(nil, version).Value())
	return jsonrpc.NewRequest(jsonrpc.NewID(), mcp.Discover, params)
}

// modernAmong picks the modern version that we know, else any later one.
func modernAmong(versions rawjson.Value) (chosen string) {
	for _, listed := range versions.Elements() {
		if version, _ := listed.Text(); version >= mcp.ModernVersion && (chosen == "" || version < chosen) {
			chosen = version
		}
	}
	return chosen
}

func within(patience time.Duration, event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-time.After(patience):
		return false
	}
}
