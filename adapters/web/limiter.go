package web

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// What one user, one agent, or one address without a sign-in may ask.
const (
	requestsPerSecond = 50
	requestBurst      = 500
)

const tooMany = "too many requests: wait a second"

// withinRate counts a request against its caller, so that strangers cannot use up a user's allowance.
func (v *visit) withinRate() bool {
	who := "peer " + v.peer
	if v.caller.Name != "" || v.caller.Agent != "" {
		who = "caller " + v.caller.Name + "/" + v.caller.Agent
	}
	return v.server.limiter.allow(who, time.Now())
}

type limiter struct {
	mu      sync.Mutex
	buckets map[string]*rate.Limiter
	swept   time.Time
}

func (l *limiter) allow(who string, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.buckets == nil {
		l.buckets = map[string]*rate.Limiter{}
	}
	if now.Sub(l.swept) > time.Minute { // a full bucket is as good as none
		maps.DeleteFunc(l.buckets, func(_ string, b *rate.Limiter) bool { return b.TokensAt(now) >= requestBurst })
		l.swept = now
	}
	if l.buckets[who] == nil {
		l.buckets[who] = rate.NewLimiter(requestsPerSecond, requestBurst)
	}
	return l.buckets[who].AllowN(now, 1)
}
