package oci

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry/remote/auth"
)

// AllowVariable lists, with commas, registries that job files may name.
const AllowVariable = "TRAINHOST_ALLOW_REGISTRIES"

// checkHost refuses text that cannot be the registry of any reference, and so would allow nothing.
func checkHost(host string) error {
	if hostPattern.MatchString(strings.ToLower(host)) {
		return nil
	}
	// Its text is left out, since it may hold a password.
	return errors.New("an allowed registry is a host with any port, such as ghcr.io or registry.example:5000, and no URL, name or pattern")
}

// Permit returns an error if Pull may not get the module. It contacts nobody, and looks up no name.
func Permit(ctx context.Context, ref Reference, options Options) error {
	allowed := slices.Clone(options.Allowed)
	for _, host := range allowed {
		if err := checkHost(host); err != nil {
			return fmt.Errorf("--allow-registry: %w", err)
		}
	}
	if !options.IsConfined {
		for _, host := range strings.Fields(strings.ReplaceAll(os.Getenv(AllowVariable), ",", " ")) {
			if err := checkHost(host); err != nil {
				return fmt.Errorf("%s: %w", AllowVariable, err)
			}
			allowed = append(allowed, host)
		}
	}
	switch {
	case slices.ContainsFunc(allowed, func(host string) bool { return strings.EqualFold(host, ref.Registry) }):
		return nil
	case options.IsConfined:
		// Loopback, the logins and the cache all lie outside the root.
		return fmt.Errorf("%v: this job may read only within its root folder, and the program does not list %s in AllowRegistries; "+
			"put the module's file there", ref, ref.Registry)
	case options.IsChosen, isLoopback(hostnameOf(ref.Registry)), readCache(ref, options.MaxSize) != nil, isLoggedIn(ctx, ref):
		return nil
	}
	return fmt.Errorf("%v: the job file names the registry %s, which you have neither allowed nor logged in to, so it was not contacted; "+
		"if you expect this job to download from there, add --allow-registry %[2]s", ref, ref.Registry)
}

func hostnameOf(host string) string { return (&url.URL{Host: host}).Hostname() }

// isLoggedIn asks a credential helper only about a host that Docker's file lists. A helper that serves every host
// may make up a login for any, and may go to the network for it.
func isLoggedIn(ctx context.Context, ref Reference) bool {
	logins, err := openLogins()
	if err != nil || !logins.lists(ref) {
		return false
	}
	login, err := logins.find(ctx, ref)
	return err == nil && login != auth.EmptyCredential
}
