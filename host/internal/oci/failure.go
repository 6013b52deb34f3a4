package oci

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/trainhost/trainhost/host/internal/web"
)

// requestPattern matches how oras-go starts a message. The URL there may be signed.
var requestPattern = regexp.MustCompile(`[A-Z]+ "(\\.|[^"\\])*": `)

// mismatchPattern matches the library's words for headers that contradict a digest or a size. Those errors have no type.
var mismatchPattern = regexp.MustCompile(`digest mismatch|mismatch Content-Length`)

// explain turns the library's error about a part of the artifact into one with a way out. It wraps nothing of a server's.
func (s *session) explain(ctx context.Context, part string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	registry := s.ref.Registry
	if hop, ok := errors.AsType[*refusedHop](err); ok {
		return fmt.Errorf("a request for %s was not sent, since %s %s; ask whoever runs the registry",
			registry, s.quote(hop.host), hop.reason)
	}
	if broken, ok := errors.AsType[*unreachable](err); ok {
		return s.explainNetwork(broken)
	}
	if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return s.explainRefusal(refusal)
	}
	text := requestPattern.ReplaceAllString(web.WithoutURL(err).Error(), "")
	switch {
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return fmt.Errorf("%s asks for a login; %s", registry, s.loginAdvice())
	case errors.Is(err, errdef.ErrNotFound):
		return fmt.Errorf("%s has lost %s; push it again", registry, part)
	case errors.Is(err, content.ErrMismatchedDigest), errors.Is(err, content.ErrTrailingData), errors.Is(err, io.ErrUnexpectedEOF),
		mismatchPattern.MatchString(text):
		return fmt.Errorf("%s does not match its digest, so it was changed or damaged in %s or on the way; nothing was kept: "+
			"try again, and tell its author if it stays so", part, registry)
	}
	return fmt.Errorf("%s does not answer as a registry: %s; check the host and any proxy", registry, s.quote(text))
}

func (s *session) explainNetwork(broken *unreachable) error {
	cause, advice := s.quote(broken.cause.Error()), "check the host's spelling, the network and HTTPS_PROXY"
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](broken)
	_, isPlain := errors.AsType[tls.RecordHeaderError](broken)
	_, isSilent := errors.AsType[web.Silence](broken)
	switch {
	case isUntrusted:
		advice = "if you trust its authority, add that to the system's certificates, or on Linux set SSL_CERT_FILE"
	case isPlain:
		cause = "it does not speak HTTPS, and plain HTTP is for loopback only"
		advice = "give it a certificate, or forward a local port to it"
	case isSilent:
		cause, advice = strings.Replace(cause, "nothing", "next to nothing", 1), "try again later"
	case errors.Is(broken, io.ErrUnexpectedEOF), errors.Is(broken, io.EOF):
		cause, advice = "the connection was cut", "try again"
	case isLoopback(hostnameOf(broken.host)):
		advice = "check the port, and that the registry is running"
	}
	return fmt.Errorf("cannot reach %s: %s; %s", s.quote(broken.host), cause, advice)
}

func (s *session) explainRefusal(refusal *errcode.ErrorResponse) error {
	answer := fmt.Sprintf("%s answered %d %s", s.quote(refusal.URL.Host), refusal.StatusCode, http.StatusText(refusal.StatusCode))
	if len(refusal.Errors) > 0 && refusal.Errors[0].Message != "" {
		answer += " (" + s.quote(refusal.Errors[0].Message) + ")"
	}
	switch status := refusal.StatusCode; {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("%s; %s", answer, s.loginAdvice())
	case status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return fmt.Errorf("%s; try again later", answer)
	}
	return fmt.Errorf("%s; check that it is an OCI registry, and that it has and takes the name %s", answer, s.ref.Repository)
}

func (s *session) loginAdvice() string {
	logIn := fmt.Sprintf("`docker login %s` or `oras login %[1]s`", s.ref.Registry)
	switch {
	case s.hasLogin:
		return "the stored login was refused: check the name, and that the login has the right to it, or renew it with " + logIn
	case s.loginFailure != nil:
		return fmt.Sprintf("the stored login cannot be read, as %v: correct that, and run %s", s.loginFailure, logIn)
	}
	// Registries do not tell a stranger whether a private name exists.
	return "no login is stored for it: check the name, or run " + logIn
}
