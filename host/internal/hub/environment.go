package hub

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trainhost/trainhost/internal/files"
)

const (
	defaultEndpoint      = "https://huggingface.co"
	defaultAnswerTimeout = 10 * time.Second
	maxTokenBytes        = 16 << 10
)

// environment holds huggingface_hub's variables, with the meanings that it gives them.
type environment func(name string) string

func (env environment) isTrue(name string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(env(name)))
}

func (env environment) isOffline() bool {
	if env("HF_HUB_OFFLINE") == "" {
		return env.isTrue("TRANSFORMERS_OFFLINE")
	}
	return env.isTrue("HF_HUB_OFFLINE")
}

// expand resolves a leading ~ and the variables in a path, which a file of settings or a container often leaves there.
func (env environment) expand(path string) (string, error) {
	if path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("the hub's cache has no place (%w); set HF_HOME to a folder", err)
		}
		path = home + path[1:]
	}
	return os.Expand(path, func(name string) string { return cmp.Or(env(name), "$"+name) }), nil
}

func (env environment) home() string {
	return cmp.Or(env("HF_HOME"), cmp.Or(env("XDG_CACHE_HOME"), "~/.cache")+"/huggingface")
}

func (env environment) cacheDir() (string, error) {
	return env.expand(cmp.Or(env("HF_HUB_CACHE"), env("HUGGINGFACE_HUB_CACHE"), env.home()+"/hub"))
}

// CacheDir returns the folder that holds the hub's files. It may not exist.
func CacheDir() (string, error) { return environment(os.Getenv).cacheDir() }

func (env environment) endpoint() (*url.URL, error) {
	endpoint, err := url.Parse(strings.TrimRight(cmp.Or(strings.TrimSpace(env("HF_ENDPOINT")), defaultEndpoint), "/"))
	if err != nil || endpoint.Host == "" || (endpoint.Scheme != "https" && endpoint.Scheme != "http") {
		// Its text is left out, since it may hold a password.
		return nil, fmt.Errorf("HF_ENDPOINT is not a URL such as %s; correct or unset it", defaultEndpoint)
	}
	return endpoint, nil
}

func (env environment) timeout(name string, fallback time.Duration) time.Duration {
	seconds, err := strconv.ParseFloat(env(name), 64)
	if err != nil || !(seconds > 0) {
		return fallback
	}
	const day = 24 * 60 * 60
	return time.Duration(min(seconds, day) * float64(time.Second))
}

// token is a secret, and where it came from. Only origin may be shown.
type token struct{ secret, origin string }

func (env environment) token() (token, error) {
	if env.isTrue("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		return token{}, nil
	}
	for _, name := range []string{"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"} {
		if strings.TrimSpace(env(name)) != "" {
			return parseToken(env(name), name)
		}
	}
	path, err := env.expand(cmp.Or(env("HF_TOKEN_PATH"), env.home()+"/token"))
	if err == nil {
		_, err = files.StatRegular(path)
	}
	if err != nil {
		return token{}, nil // nobody has logged in
	}
	content, err := files.ReadBounded(path, maxTokenBytes)
	if errors.Is(err, fs.ErrPermission) { // in a shared HF_HOME it is someone else's
		return token{}, nil
	}
	if err != nil {
		return token{}, fmt.Errorf("the hub's token cannot be read from %s: %w; set HF_TOKEN instead", path, files.Cause(err))
	}
	return parseToken(string(content), path)
}

func parseToken(text, origin string) (token, error) {
	secret := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if len(secret) > maxTokenBytes || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return token{}, fmt.Errorf("%s does not hold a token, which is one word of ASCII such as hf_...; correct or remove it", origin)
	}
	return token{secret: secret, origin: origin}, nil
}
