package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/trainhost/trainhost/host/internal/web"
)

var sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// client talks to the hub through its /resolve/ URLs alone, which every mirror serves.
type client struct {
	endpoint *url.URL
	token    token
	// answerTimeout bounds a question about a file, and stallTimeout each silence of a download.
	answerTimeout, stallTimeout time.Duration
	// sleep waits between attempts.
	sleep func(ctx context.Context, d time.Duration) error
}

func newClient(env environment) (*client, error) {
	endpoint, err := env.endpoint()
	if err != nil {
		return nil, err
	}
	token, err := env.token()
	if err != nil {
		return nil, err
	}
	return &client{
		endpoint:      endpoint,
		token:         token,
		answerTimeout: env.timeout("HF_HUB_ETAG_TIMEOUT", defaultAnswerTimeout),
		stallTimeout:  env.timeout("HF_HUB_DOWNLOAD_TIMEOUT", web.StallTimeout),
		sleep:         sleep,
	}, nil
}

func (c *client) fileURL(model, revision, name string) *url.URL {
	parts := []string{model, "resolve", url.PathEscape(revision)}
	for part := range strings.SplitSeq(name, "/") {
		parts = append(parts, url.PathEscape(part))
	}
	address := *c.endpoint
	address.Path = cmp.Or(address.Path, "/")
	return address.JoinPath(parts...)
}

// isHub compares whole origins. net/http would also pass a token on to subdomains, such as the hub's CDN, and to other ports.
func (c *client) isHub(address *url.URL) bool {
	return address.Scheme == c.endpoint.Scheme && strings.EqualFold(address.Host, c.endpoint.Host)
}

// quote makes text from a server safe to show.
func (c *client) quote(text string) string { return web.Quote(text, "(the token)", c.token.secret) }

var withoutRedirects = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// send makes a request and follows its redirects, as long as follow, which sees each, agrees.
// The token goes along until one of them leaves the hub. A status of 400 or more is a *statusError.
func (c *client) send(
	ctx context.Context, method string, address *url.URL, header http.Header, follow func(*http.Response) bool,
) (*http.Response, error) {
	atHub := true
	for range web.MaxRedirects {
		request, err := http.NewRequestWithContext(ctx, method, address.String(), nil)
		if err != nil {
			return nil, errors.New("the hub redirects to something that is not a URL")
		}
		request.Close = true // an idle connection would outlive the run
		request.Header = header.Clone()
		request.Header.Set("User-Agent", web.UserAgent)
		request.Header.Set("Accept-Encoding", "identity") // sizes and ranges count the file's own bytes
		atHub = atHub && c.isHub(address)
		if atHub && c.token.secret != "" {
			request.Header.Set("Authorization", "Bearer "+c.token.secret)
		}
		response, err := withoutRedirects.Do(request)
		if err != nil {
			return nil, c.connectionFailure(ctx, address, err)
		}
		if response.StatusCode >= http.StatusBadRequest {
			_ = response.Body.Close()
			return nil, c.statusFailure(response, atHub)
		}
		if response.StatusCode < http.StatusMultipleChoices || !follow(response) {
			return response, nil
		}
		_ = response.Body.Close()
		next, err := response.Location()
		if err != nil || (next.Scheme != "https" && next.Scheme != address.Scheme) {
			return nil, fmt.Errorf("%s redirects to no address, or to one that is not HTTPS; check HF_ENDPOINT and any proxy",
				c.quote(address.Host))
		}
		address = next
	}
	return nil, fmt.Errorf("%s redirects more than %d times; check HF_ENDPOINT and any proxy", c.endpoint.Host, web.MaxRedirects)
}

// remoteFile is what the hub says of a file.
type remoteFile struct {
	commit string
	// etag is the SHA-256 of a large file, and git's SHA-1 of any other.
	etag string
	// size is negative if the hub did not say.
	size int64
}

// describe asks about a file. For a large one the hub answers with a redirect, whose target it does not ask.
func (c *client) describe(ctx context.Context, address *url.URL) (remoteFile, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.answerTimeout, web.Silence(c.answerTimeout))
	defer cancel()
	var commit, etag, size string
	note := func(response *http.Response) (needsMore bool) {
		commit = cmp.Or(commit, response.Header.Get("X-Repo-Commit"))
		etag = cmp.Or(etag, response.Header.Get("X-Linked-Etag"))
		size = cmp.Or(size, response.Header.Get("X-Linked-Size"))
		target, err := response.Location()
		return commit == "" || etag == "" || (size == "" && err == nil && c.isHub(target))
	}
	response, err := c.send(ctx, http.MethodHead, address, http.Header{}, note)
	if err != nil {
		return remoteFile{}, err
	}
	_ = response.Body.Close()
	note(response)
	if response.StatusCode == http.StatusOK {
		etag = cmp.Or(etag, response.Header.Get("ETag"))
		size = cmp.Or(size, response.Header.Get("Content-Length"))
	}
	if !commitPattern.MatchString(commit) {
		// A hotel's or a company's login page answers like this.
		return remoteFile{}, &connectionError{
			host: c.endpoint.Host, cause: "it does not answer as a hub, with a commit in X-Repo-Commit", isLasting: true,
		}
	}
	etag = strings.Trim(strings.TrimPrefix(etag, "W/"), `"`)
	if !commitPattern.MatchString(etag) && !sha256Pattern.MatchString(etag) {
		return remoteFile{}, fmt.Errorf("%s gives the ETag \"%s\", which is not a hash, so the file cannot be verified; "+
			"use another HF_ENDPOINT, or download the model into a folder", c.endpoint.Host, c.quote(etag))
	}
	file := remoteFile{commit: commit, etag: etag, size: -1}
	if bytes, err := strconv.ParseInt(size, 10, 64); err == nil {
		file.size = bytes
	}
	return file, nil
}
