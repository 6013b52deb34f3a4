package hub

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/trainhost/trainhost/host/internal/web"
)

const (
	// maxAttempts counts the tries of one request that bring nothing new. The waits between them double from firstWait.
	maxAttempts = 4
	firstWait   = 500 * time.Millisecond
	// longestWait is the most that a server may ask for. The hub counts requests in windows of five minutes.
	longestWait = 5 * time.Minute
)

// connectionError says that a server was not reached, or stopped answering.
type connectionError struct {
	host, cause string
	// isLasting says that trying again soon is of no use.
	isLasting bool
}

func (e *connectionError) Error() string { return fmt.Sprintf("cannot reach %s: %s", e.host, e.cause) }

func (c *client) connectionFailure(ctx context.Context, address *url.URL, err error) error {
	if cause := context.Cause(ctx); cause != nil {
		if _, isTimeout := errors.AsType[web.Silence](cause); !isTimeout {
			return cause
		}
		err = cause
	}
	err = web.WithoutURL(err)
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	return &connectionError{
		host: c.quote(address.Host), cause: c.quote(err.Error()), isLasting: isUntrusted || (isLookup && lookup.IsNotFound),
	}
}

// statusError is a server's refusal. Its text is safe to show.
type statusError struct {
	host   string
	status int
	// fromHub is false for the target of a redirect, whose 403 or 404 says nothing about the model.
	fromHub bool
	// code, message and commit are the hub's X-Error-Code, X-Error-Message and X-Repo-Commit. Mirrors leave them out.
	code, message, commit string
	retryAfter            time.Duration
}

func (c *client) statusFailure(response *http.Response, fromHub bool) error {
	return &statusError{
		host:       c.quote(response.Request.URL.Host),
		status:     response.StatusCode,
		fromHub:    fromHub,
		code:       response.Header.Get("X-Error-Code"),
		message:    c.quote(response.Header.Get("X-Error-Message")),
		commit:     response.Header.Get("X-Repo-Commit"),
		retryAfter: parseRetryAfter(response.Header.Get("Retry-After")),
	}
}

func parseRetryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if moment, err := http.ParseTime(value); err == nil {
		return max(time.Until(moment).Round(time.Second), 0)
	}
	return 0
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("%s answered %d %s", e.host, e.status, http.StatusText(e.status))
	if e.message != "" {
		text += " (" + e.message + ")"
	}
	return text
}

// isMissingFile reports whether the hub has no such file. From a mirror it may also mean no such model or revision.
func (e *statusError) isMissingFile() bool {
	return e.fromHub && e.status == http.StatusNotFound && (e.code == "EntryNotFound" || e.code == "")
}

func (e *statusError) isTransient() bool {
	return e.status == http.StatusTooManyRequests || e.status == http.StatusRequestTimeout || e.status >= http.StatusInternalServerError
}

// isUnavailable reports whether an error leaves open what the hub has, so that the cache may answer in its place.
// That includes a refusal for want of a token: a compute node often has the cache and not the token.
func isUnavailable(err error) bool {
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return refusal.isTransient() || refusal.status == http.StatusUnauthorized || refusal.status == http.StatusForbidden
	}
	_, ok := errors.AsType[*connectionError](err)
	return ok
}

// waitAfter returns how long to wait after a number of failed attempts, and false if there should be no other.
func waitAfter(err error, failures int) (time.Duration, bool) {
	if failures >= maxAttempts {
		return 0, false
	}
	wait := firstWait << (failures - 1)
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return max(wait, refusal.retryAfter), refusal.isTransient() && refusal.retryAfter <= longestWait
	}
	broken, ok := errors.AsType[*connectionError](err)
	return wait, ok && !broken.isLasting
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// advise adds the way out to an error of the network.
func (c *client) advise(err error, source Source) error {
	if _, ok := errors.AsType[*connectionError](err); ok {
		return fmt.Errorf("%w; check the network, HF_ENDPOINT and HTTPS_PROXY, or name a folder that holds the model", err)
	}
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return fmt.Errorf("%w; %s", err, c.wayOut(refusal, source))
	}
	return err
}

func (c *client) wayOut(refusal *statusError, source Source) string {
	page := c.endpoint.Scheme + "://" + c.endpoint.Host + c.endpoint.Path + "/" + source.Name
	access := "set HF_TOKEN to a token that may read it"
	if c.token.secret != "" {
		access = fmt.Sprintf("check that the token in %s is valid and may read it", c.token.origin)
	}
	switch {
	case refusal.status == http.StatusTooManyRequests:
		advice := "there were too many requests, so try again later"
		if refusal.retryAfter > 0 {
			advice = fmt.Sprintf("there were too many requests, so try again in %v", refusal.retryAfter)
		}
		if c.token.secret == "" {
			advice += ", or set HF_TOKEN, which has a higher limit"
		}
		return advice
	case refusal.isTransient() || !refusal.fromHub:
		return "try again later"
	case refusal.code == "GatedRepo":
		return fmt.Sprintf("the model is gated: accept its terms at %s, and %s", page, access)
	case refusal.code == "RevisionNotFound":
		return fmt.Sprintf("the model has no such revision: choose a branch, a tag or a commit at %s", page)
	case refusal.status == http.StatusForbidden:
		return fmt.Sprintf("the model may be gated or private: look at %s, and %s", page, access)
	case refusal.status == http.StatusUnauthorized, refusal.code == "RepoNotFound":
		// The hub does not tell a stranger whether a private model exists.
		return "there is no such model, or it is private: check the name's spelling, or " + access
	case refusal.status == http.StatusNotFound:
		return "there is no such model or revision, or it has no " + ConfigFile + ": check the spelling"
	}
	return "check HF_ENDPOINT and any proxy"
}
