// Package web holds what the clients of the hub and of registries share: how long a server may keep them waiting,
// and how what it says is shown.
package web

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/trainhost/trainhost/internal/safetext"
)

const (
	// MaxRedirects bounds those of one request.
	MaxRedirects = 10
	// StallTimeout is how long a transfer may stand still by default.
	StallTimeout = 30 * time.Second
	// UserAgent tells a server no more than the program's name.
	UserAgent = "trainhost"
)

// Silence is the cause of a timeout.
type Silence time.Duration

func (s Silence) Error() string { return fmt.Sprintf("it sent nothing for %v", time.Duration(s)) }

// Quote makes text from a server safe to show. A server may repeat the secrets that it was sent, so mask takes their place.
func Quote(text, mask string, secrets ...string) string {
	var replacements []string
	for _, secret := range secrets {
		if secret != "" {
			replacements = append(replacements, secret, mask)
		}
	}
	return fmt.Sprintf("%.300s", safetext.Line(strings.NewReplacer(replacements...).Replace(text)))
}

// WithoutURL returns the cause of a failed request alone. The URL of a redirect is signed, and so is a secret too.
func WithoutURL(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	}
	return err
}
