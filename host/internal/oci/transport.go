package oci

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/trainhost/trainhost/host/internal/web"
)

// leastProgress is the bytes that a body must gain in each period of the timeout, so that a trickle cannot hold a pull for days.
const leastProgress = 16 << 10

// refusedHop is a request that was not sent, since the registry may not lead there.
type refusedHop struct{ host, reason string }

func (e *refusedHop) Error() string { return e.host + " " + e.reason }

const leadsInward = "is on this machine or its link, where a remote server may not lead"

// unreachable is a failure of the network, with the host that it concerns.
type unreachable struct {
	host  string
	cause error
}

func (e *unreachable) Error() string { return e.cause.Error() }
func (e *unreachable) Unwrap() error { return e.cause }

// addressRule says which addresses a request's host name may resolve to. It travels to the dialer in the request's context.
type addressRule int

const (
	anyAddress addressRule = iota
	loopbackAddress
	remoteAddress
)

type addressRuleKey struct{}

func (rule addressRule) check(address netip.Addr) error {
	address = address.Unmap()
	switch {
	case rule == loopbackAddress && !address.IsLoopback():
		return &refusedHop{address.String(), "is not on loopback, though the name localhost resolves to it"}
	case rule == remoteAddress && (address.IsLoopback() || address.IsUnspecified() || address.IsLinkLocalUnicast()):
		return &refusedHop{address.String(), leadsInward}
	}
	return nil
}

// newNetwork returns a transport that checks each address as it is dialed, when no lookup can change it any more.
func newNetwork() *http.Transport {
	dialer := &net.Dialer{ControlContext: func(ctx context.Context, _, address string, _ syscall.RawConn) error {
		parsed, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		rule, _ := ctx.Value(addressRuleKey{}).(addressRule)
		return rule.check(parsed.Addr())
	}}
	return &http.Transport{
		Proxy:                  proxyFor,
		DialContext:            dialer.DialContext,
		DisableKeepAlives:      true, // an idle connection would outlive the pull
		DisableCompression:     true, // sizes count the blob's own bytes
		TLSHandshakeTimeout:    2 * web.StallTimeout,
		MaxResponseHeaderBytes: 1 << 20,
	}
}

// proxyFor keeps loopback from a proxy however it is spelled, since a login there may be unencrypted.
func proxyFor(request *http.Request) (*url.URL, error) {
	if isLoopback(request.URL.Hostname()) {
		return nil, nil
	}
	return http.ProxyFromEnvironment(request)
}

// guard sees every request of a session: to the registry, to its token service, and after each redirect.
type guard struct {
	network http.RoundTripper
	// registry is the name of the host that the user expects, without a port.
	registry string
	timeout  time.Duration
	// sending is told of each request that may go.
	sending func(*http.Request)
}

// RoundTrip gives up on a server that stalls, also within a body.
func (g *guard) RoundTrip(request *http.Request) (*http.Response, error) {
	rule, err := g.admit(request)
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	g.sending(request)
	ctx, cancel := context.WithCancelCause(context.WithValue(request.Context(), addressRuleKey{}, rule))
	watchdog := time.AfterFunc(g.timeout, func() { cancel(web.Silence(g.timeout)) })
	finish := func() {
		watchdog.Stop()
		cancel(nil)
	}
	host := request.URL.Host
	blame := func(err error) error {
		if silence, ok := errors.AsType[web.Silence](context.Cause(ctx)); ok {
			err = silence
		}
		return &unreachable{host, err}
	}
	alive := func() { watchdog.Reset(g.timeout) }

	watched := request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		watched.Body = &watchedBody{ReadCloser: request.Body, alive: alive, blame: blame, closed: func() {}}
	}
	response, err := g.network.RoundTrip(watched)
	if err != nil {
		defer finish()
		return nil, blame(err)
	}
	alive()
	response.Request = request
	response.Body = &watchedBody{ReadCloser: response.Body, alive: alive, blame: blame, closed: finish}
	return response, nil
}

// admit refuses a request that the registry may not cause, and otherwise says where its host may turn out to be.
func (g *guard) admit(request *http.Request) (addressRule, error) {
	target := request.URL
	if !isLoopback(target.Hostname()) {
		if target.Scheme != "https" {
			return 0, &refusedHop{target.Scheme + "://" + target.Host, "is not HTTPS, and plain HTTP is for loopback only"}
		}
		if address, err := netip.ParseAddr(target.Hostname()); err == nil && target.Hostname() != g.registry {
			if err := remoteAddress.check(address); err != nil {
				return 0, err
			}
		}
		// The user's own choices, the registry and a proxy, may be anywhere.
		proxy, _ := proxyFor(request)
		if proxy != nil || strings.EqualFold(target.Hostname(), g.registry) {
			return anyAddress, nil
		}
		return remoteAddress, nil
	}
	isFromRemote := !isLoopback(g.registry)
	if redirect := request.Response; redirect != nil && !isLoopback(redirect.Request.URL.Hostname()) {
		isFromRemote = true
	}
	if isFromRemote {
		return 0, &refusedHop{target.Host, leadsInward}
	}
	return loopbackAddress, nil
}

// watchedBody reports progress, and names the host in its errors.
type watchedBody struct {
	io.ReadCloser
	alive, closed func()
	blame         func(error) error
	// gained counts the bytes since the last report.
	gained int
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.gained += n
	if b.gained >= leastProgress {
		b.gained = 0
		b.alive()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.blame(err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.closed()
	return b.ReadCloser.Close()
}

func limitRedirects(_ *http.Request, via []*http.Request) error {
	if len(via) > web.MaxRedirects {
		return fmt.Errorf("it redirects more than %d times", web.MaxRedirects)
	}
	return nil
}
