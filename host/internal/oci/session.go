package oci

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/retry"

	"github.com/trainhost/trainhost/host/internal/web"
)

// shortestToken tells a token from a name, which is part of too many words to be hidden.
const shortestToken = 16

// Options says who asks for a pull or a push, and within which limits.
type Options struct {
	// IsChosen says that the user or the program gave the reference, and no job file.
	IsChosen bool
	// Allowed lists registries that may be contacted, whoever names them.
	Allowed []string
	// IsConfined says that no other may be.
	IsConfined bool
	// MaxSize bounds a module that is pulled.
	MaxSize int64
	// Inform gets lines that are safe to show, on the caller's goroutine. It may be nil.
	Inform func(message string)

	// Tests replace these.
	network http.RoundTripper
	timeout time.Duration
}

func (o Options) inform(format string, args ...any) {
	if o.Inform != nil {
		o.Inform(fmt.Sprintf(format, args...))
	}
}

// session is the requests of one pull or push, which follow each other. It holds nothing open between them.
type session struct {
	ref        Reference
	options    Options
	repository *remote.Repository
	// contacted lists the hosts that the user has been told of.
	contacted []string
	// secrets is all that has been sent to prove who the user is.
	secrets []string
	// hasLogin says that a stored login was used. loginFailure is why none could be read.
	hasLogin     bool
	loginFailure error
}

func newSession(ref Reference, options Options) *session {
	return &session{ref: ref, options: options}
}

// connect makes the repository.
func (s *session) connect(ctx context.Context) error {
	transport := &guard{
		network:  s.options.network,
		registry: hostnameOf(s.ref.forORAS().Host()),
		timeout:  cmp.Or(s.options.timeout, web.StallTimeout),
		sending:  s.note,
	}
	if transport.network == nil {
		transport.network = newNetwork()
	}
	s.repository = &remote.Repository{
		Reference:        s.ref.forORAS(),
		MaxMetadataBytes: maxManifestBytes,
		Client: &auth.Client{
			Client:     &http.Client{Transport: retry.NewTransport(transport), CheckRedirect: limitRedirects},
			Header:     http.Header{"User-Agent": {web.UserAgent}},
			ClientID:   web.UserAgent,
			Cache:      auth.NewCache(),
			Credential: s.login,
			// The guard checks each address that is dialed, where the library would make a lookup of its own.
			BlockedRealmPrefixes: []netip.Prefix{},
		},
	}
	if !isLoopback(transport.registry) {
		return nil
	}
	var err error
	s.repository.PlainHTTP, err = lacksTLS(ctx, transport, s.ref.Registry)
	return err
}

// lacksTLS reports whether a registry on loopback speaks plain HTTP. A certificate that is not trusted is no reason to try that.
func lacksTLS(ctx context.Context, transport http.RoundTripper, host string) (bool, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+host+"/v2/", nil)
	if err != nil {
		return false, err
	}
	request.Header.Set("User-Agent", web.UserAgent)
	response, err := transport.RoundTrip(request)
	if err == nil {
		return false, response.Body.Close()
	}
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, isSilent := errors.AsType[web.Silence](err)
	if isUntrusted || isSilent {
		return false, err
	}
	return true, nil
}

// note tells the user of each host before it is contacted, and remembers what must not be shown.
func (s *session) note(request *http.Request) {
	_, secret, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	s.secrets = append(s.secrets, secret)
	host := request.URL.Host
	switch {
	case slices.Contains(s.contacted, host):
		return
	case len(s.contacted) == 0:
		s.options.inform("contacting %s for %v", host, s.ref)
	default:
		s.options.inform("contacting %s, as %s directs", s.quote(host), s.ref.Registry)
	}
	s.contacted = append(s.contacted, host)
}

// login is called once the registry asks who the user is. A public module needs no answer, so a store that fails is not yet an error.
func (s *session) login(ctx context.Context, host string) (auth.Credential, error) {
	if host != s.ref.forORAS().Host() {
		return auth.EmptyCredential, nil
	}
	var login auth.Credential
	logins, err := openLogins()
	if err == nil {
		login, err = logins.find(ctx, s.ref)
	}
	s.loginFailure = err
	if login != auth.EmptyCredential && !s.hasLogin {
		s.options.inform("using the stored login for %s", s.ref.Registry)
		s.hasLogin = true
	}
	s.secrets = append(s.secrets, login.Password, login.RefreshToken, login.AccessToken)
	if len(login.Username) >= shortestToken { // some registries take a token as the user's name
		s.secrets = append(s.secrets, login.Username)
	}
	return login, ctx.Err()
}

// quote makes text from a server safe to show.
func (s *session) quote(text string) string {
	if text == s.ref.Registry {
		return text
	}
	// A short secret must not break up a longer one that holds it.
	slices.SortFunc(s.secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return web.Quote(text, "***", s.secrets...)
}
