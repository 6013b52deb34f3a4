package oci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
)

// helperTimeout leaves time to unlock a keychain.
const helperTimeout = 2 * time.Minute

// logins is what `docker login` and `oras login` have stored. Its errors never repeat the library's, which can quote a password.
type logins struct{ store *credentials.DynamicStore }

func openLogins() (logins, error) {
	store, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err != nil {
		return logins{}, errors.New("config.json in $DOCKER_CONFIG or ~/.docker cannot be read as JSON")
	}
	return logins{store}, nil
}

// loginKey is the registry's host, but for Docker Hub, which has a URL.
func loginKey(ref Reference) string { return credentials.ServerAddressFromRegistry(ref.Registry) }

// lists reports whether the file has an entry for exactly this registry.
func (l logins) lists(ref Reference) bool {
	var config struct{ Auths, CredHelpers map[string]json.RawMessage }
	text, err := os.ReadFile(l.store.ConfigPath())
	if err != nil || json.Unmarshal(text, &config) != nil {
		return false
	}
	isOwn := func(key string) bool {
		host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://"), "/")
		return key == loginKey(ref) || host == ref.Registry
	}
	return config.CredHelpers[loginKey(ref)] != nil || slices.ContainsFunc(slices.Collect(maps.Keys(config.Auths)), isOwn)
}

// find returns the empty credential if there is no login.
func (l logins) find(ctx context.Context, ref Reference) (auth.Credential, error) {
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	type answer struct {
		login auth.Credential
		err   error
	}
	// The store kills a helper when ctx ends, but then waits for any child of it that holds the pipe.
	answers := make(chan answer, 1)
	go func() {
		login, err := l.store.Get(ctx, loginKey(ref))
		answers <- answer{login, err}
	}()
	var got answer
	select {
	case got = <-answers:
	case <-ctx.Done():
		return auth.EmptyCredential, fmt.Errorf("the credential helper that %s names does not answer", l.store.ConfigPath())
	}
	if missing, ok := errors.AsType[*exec.Error](got.err); ok {
		return auth.EmptyCredential, fmt.Errorf("%s names the program %s, which is not installed", l.store.ConfigPath(), missing.Name)
	}
	if got.err != nil {
		return auth.EmptyCredential, fmt.Errorf("its entry in %s is damaged, or its credential helper failed", l.store.ConfigPath())
	}
	return got.login, nil
}
