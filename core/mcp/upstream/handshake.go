package upstream

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/ports"
)

// negotiation is one attempt to open a session and detect the server's era.
type negotiation struct {
	client      clientInfo
	trigger     jsonrpc.Message // the request that needs the session
	modernFirst bool
}

// negotiate opens a session. The caller must release it.
func (l *Link) negotiate(ctx context.Context, n negotiation) (*session, error) {
	if !n.modernFirst {
		return l.dial(ctx, n, n.initializeOrDiscover)
	}
	first, cancel := l.withTimeout(ctx, silenceTimeout, errors.New("the server is silent"))
	defer cancel()
	s, err := l.dial(first, n, n.discoverOrInitialize)
	if _, answered := errors.AsType[*jsonrpc.Error](err); !answered && mayBeOtherEra(ctx, err) {
		// Some legacy servers exit or stop answering unless initialize is the first request.
		return l.dial(ctx, n, n.initialize)
	}
	return s, err
}

func mayBeOtherEra(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, mcp.ErrUnreachable)
}

// initializeOrDiscover tries the legacy handshake, and the modern one if that fails.
func (n negotiation) initializeOrDiscover(ctx context.Context, s *session) (serverHandshake, error) {
	server, err := n.initialize(ctx, s)
	if !mayBeOtherEra(ctx, err) {
		return server, err
	}
	if refusedByLegacy(err) { // this is probably a legacy server, which may ignore server/discover
		var cancel context.CancelFunc
		ctx, cancel = s.link.withTimeout(ctx, s.probeTimeout(), context.DeadlineExceeded)
		defer cancel()
	}
	if server, discoverErr := n.discover(ctx, s); discoverErr == nil || errors.Is(discoverErr, mcp.ErrUnreachable) && ctx.Err() == nil {
		return server, discoverErr
	}
	return server, err
}

// refusedByLegacy reports whether initialize was refused in a way that no modern server would use.
func refusedByLegacy(err error) bool {
	refusal, answered := errors.AsType[*jsonrpc.Error](err)
	modern := []int64{jsonrpc.CodeUnknownMethod, mcp.CodeHeaderMismatch, mcp.CodeUnsupportedVersion}
	return answered && !slices.Contains(modern, refusal.Code)
}

// discoverOrInitialize tries the modern handshake, and the legacy one if that fails or is slow.
func (n negotiation) discoverOrInitialize(ctx context.Context, s *session) (serverHandshake, error) {
	probeCtx, stop := context.WithCancel(ctx)
	defer stop()
	var (
		discovered  serverHandshake
		discoverErr error
		probed      = make(chan struct{})
	)
	s.link.wg.Go(func() {
		defer close(probed)
		discovered, discoverErr = n.discover(probeCtx, s)
	})
	if s.probedInTime(probed) && !mayBeOtherEra(ctx, discoverErr) {
		return discovered, discoverErr
	}
	// Once initialize has been sent, its answer takes precedence: it may have fixed the era of
	// a server that speaks both.
	server, err := n.initialize(ctx, s)
	if err != nil && s.probedInTime(probed) && discoverErr == nil {
		return discovered, nil
	}
	return server, err
}

func (n negotiation) initialize(ctx context.Context, s *session) (serverHandshake, error) {
	request := n.trigger
	if request.Method != mcp.Initialize {
		request = n.client.initializeRequest()
	}
	answer, err := s.fetch(ctx, request)
	version, _ := answer.Body.Get("protocolVersion").Text()
	return serverHandshake{mcp.ParseServerInfo(answer), legacyEra, version, request, answer}, err
}

// discover sends server/discover, and sends it again if the server asks for another version.
func (n negotiation) discover(ctx context.Context, s *session) (serverHandshake, error) {
	request := n.trigger
	if request.Method != mcp.Discover || mcp.VersionOf(request) == "" {
		request = n.discoverRequest(mcp.ModernVersion)
	}
	answer, err := s.fetch(ctx, request)
	if answer.Code() == mcp.CodeUnsupportedVersion {
		if version := pickModernVersion(answer.Body.Get("data").Get("supported")); version != "" {
			request = n.discoverRequest(version)
			answer, err = s.fetch(ctx, request)
		}
	}
	if err == nil && pickModernVersion(answer.Body.Get("supportedVersions")) == "" {
		err = errors.New("the server lists no modern protocol version")
	}
	return serverHandshake{mcp.ParseServerInfo(answer), modernEra, mcp.VersionOf(request), request, answer}, err
}

func (n negotiation) discoverRequest(version string) jsonrpc.Message {
	params := rawjson.Object{}.With("_meta", n.client.modernMeta(nil, version).Value())
	return jsonrpc.NewRequest(jsonrpc.NewID(), mcp.Discover, params)
}

// pickModernVersion returns the modern version that we know if it is listed, or else the
// oldest later one, or else "".
func pickModernVersion(versions rawjson.Value) (chosen string) {
	for _, listed := range versions.Elements() {
		if version, _ := listed.Text(); version >= mcp.ModernVersion && (chosen == "" || version < chosen) {
			chosen = version
		}
	}
	return chosen
}

// Some legacy servers ignore a method that they do not know, so initialize is sent as well
// when server/discover has gone unanswered for probeTimeout. If the transport obliges a server
// to answer, silence more likely means a modern server that is starting up, which gets
// slowProbeTimeout.
const (
	probeTimeout     = 3 * time.Second
	slowProbeTimeout = 15 * time.Second
)

// silenceTimeout is how long both handshakes may go unanswered before the server is restarted.
// It is shorter than listFallbackDelay, so that such a server is not shown with empty lists.
const silenceTimeout = 20 * time.Second

func (s *session) probeTimeout() time.Duration {
	if conn, ok := s.conn.(ports.AnswerGuarantor); ok && conn.AnswersAll() {
		return slowProbeTimeout
	}
	return probeTimeout
}

// probedInTime waits for probed to close, and reports false if that takes too long.
func (s *session) probedInTime(probed <-chan struct{}) bool {
	ctx, cancel := s.link.withTimeout(context.Background(), s.probeTimeout(), nil)
	defer cancel()
	select {
	case <-probed:
		return true
	case <-ctx.Done():
		return false
	}
}

// withTimeout is like [context.WithTimeoutCause], but the time starts again if a person was
// signing in during any part of it.
func (l *Link) withTimeout(parent context.Context, timeout time.Duration, cause error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		for {
			before, _ := l.signIns()
			if !retry.Sleep(ctx, timeout) {
				return
			}
			if ended, underWay := l.signIns(); !underWay && ended == before {
				cancel(cause)
				return
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

func (l *Link) signIns() (ended int, underWay bool) {
	if conn := l.signingIn.Load(); conn != nil {
		return (*conn).SignIns()
	}
	return 0, false
}

// serverHandshake is the outcome of a handshake, in either era.
type serverHandshake struct {
	mcp.ServerInfo
	era     era
	version string
	request jsonrpc.Message // the initialize or server/discover that the server answered
	answer  jsonrpc.Message
}

// answerClient answers a client's initialize or server/discover from what the server has said.
func (h *serverHandshake) answerClient(request jsonrpc.Message) jsonrpc.Message {
	if h.era != legacyEra || request.Method != mcp.Initialize {
		info := h.ServerInfo
		info.Capabilities = withoutTasks(info.Capabilities)
		return info.Answer(request)
	}
	// The session may have been opened for an earlier request, in a revision that
	// this client does not know. Each legacy revision includes the older ones.
	answer := h.answer.WithID(request.ID)
	wanted, _ := request.Body.Get("protocolVersion").Text()
	if !h.request.Body.Get("protocolVersion").Is(wanted) && mcp.IsLegacyVersion(wanted) && wanted < h.version {
		return answer.With("protocolVersion", rawjson.String(wanted))
	}
	return answer
}
