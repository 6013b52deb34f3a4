package oci

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/registrytest"
)

const testToken = "token-of-the-test"

var basicLogin = base64.StdEncoding.EncodeToString([]byte(registrytest.User + ":" + registrytest.Password))

func TestWhoMayNameARegistry(t *testing.T) {
	allow := func(hosts ...string) func(*fixture) { return func(f *fixture) { f.options.Allowed = hosts } }
	variable := func(hosts string) func(*fixture) { return func(f *fixture) { f.t.Setenv(AllowVariable, hosts) } }
	logIn := func(host string) func(*fixture) {
		return func(f *fixture) { registrytest.StoreLogin(f.t, host, registrytest.Password) }
	}
	for name, c := range map[string]struct {
		setUp            func(*fixture)
		free, underARoot bool
	}{
		"nobody":               {func(*fixture) {}, false, false},
		"the user":             {func(f *fixture) { f.options.IsChosen = true }, true, false},
		"allowed":              {allow("other.test", "Registry.Test"), true, true},
		"others allowed":       {allow("test", "a.registry.test", "registry.test:5000"), false, false},
		"the variable":         {variable("other.test, registry.test"), true, false},
		"others in a variable": {variable("other.test"), false, false},
		"a login":              {logIn(remoteHost), true, false},
		"a login as a URL":     {logIn("https://" + remoteHost + "/v2/"), true, false},
		"another port's login": {logIn(remoteHost + ":5000"), false, false},
		"a parent's login":     {logIn("test"), false, false},
		"an empty login":       {func(f *fixture) { registrytest.StoreConfig(f.t, `{"auths": {"registry.test": {}}}`) }, false, false},
	} {
		for isConfined, isPermitted := range map[bool]bool{false: c.free, true: c.underARoot} {
			t.Run(fmt.Sprint(name, ", confined: ", isConfined), func(t *testing.T) {
				f := onRemoteHost(t)
				f.options.IsChosen, f.options.IsConfined = false, isConfined
				c.setUp(f)
				if isPermitted {
					f.expectModule(f.ref, testModule)
					return
				}
				f.expectFailure(f.ref, map[bool]string{false: "--allow-registry registry.test", true: "AllowRegistries"}[isConfined])
				if len(f.sent) > 0 {
					t.Errorf("%v was asked", f.sent[0].URL)
				}
			})
		}
	}
}

func TestWhatNeedsNoPermission(t *testing.T) {
	f := onRemoteHost(t)
	f.expectModule(f.ref, testModule)
	f.options.IsChosen = false
	for text, want := range map[string]bool{
		f.pinned.String(): true, f.ref.String(): false,
		"oci://localhost:5000/a:1": true, "oci://127.0.0.2/a:1": true, "oci://[::1]:1/a:1": true,
		"oci://localhost.test/a:1": false, "oci://127.0.0.1.test/a:1": false,
	} {
		f.options.IsConfined = false
		if err := Permit(t.Context(), parse(t, text), f.options); (err == nil) != want {
			t.Errorf("%s: %v", text, err)
		}
		f.options.IsConfined = true
		expectError(t, Permit(t.Context(), parse(t, text), f.options), "root folder")
	}
	f.options.Allowed = []string{"https://ada:" + registrytest.Password + "@" + remoteHost}
	expectError(t, Permit(t.Context(), f.ref, f.options), "--allow-registry", "a host with any port")
}

// requireLogin makes the registry take only that header, and otherwise repeat what it got.
func (f *fixture) requireLogin(challenge, header string, then registrytest.Interceptor) {
	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") == header {
			return then != nil && then(w, r)
		}
		_, password, _ := r.BasicAuth()
		w.Header().Set("WWW-Authenticate", challenge)
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"errors": [{"code": "DENIED", "message": "\u001b[2Jnot %s, %s"}]}`, r.Header.Get("Authorization"), password)
		return true
	})
}

func giveToken(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"token": %q}`, testToken) }

func (f *fixture) headersSentTo(host string) (headers []string) {
	for _, r := range f.sent {
		if r.URL.Host == host {
			headers = append(headers, r.Header.Get("Authorization"))
		}
	}
	return slices.Compact(headers)
}

func TestWhereALoginGoes(t *testing.T) {
	for _, storage := range []string{"cdn.registry.test", "registry.test:8443"} {
		f := onRemoteHost(t)
		registrytest.StoreLogin(t, remoteHost, registrytest.Password)
		f.hosts["auth.test"], f.hosts[storage] = http.HandlerFunc(giveToken), http.HandlerFunc(f.Answer)
		f.requireLogin(`Bearer realm="https://auth.test/token"`, "Bearer "+testToken, onBlobs(redirectTo("https://"+storage)))
		f.expectModule(f.ref, testModule)
		headers := map[string][]string{remoteHost: {"", "Bearer " + testToken}, "auth.test": {"Basic " + basicLogin}, storage: {""}}
		for host, want := range headers {
			if got := f.headersSentTo(host); !slices.Equal(got, want) {
				t.Errorf("%s got %q, want %q", host, got, want)
			}
			if !strings.Contains(strings.Join(f.notices, "\n"), "contacting "+host) {
				t.Errorf("%q does not name %s", f.notices, host)
			}
		}
	}
}

func TestTheTargetOfARedirectGetsNoLogin(t *testing.T) {
	f := onRemoteHost(t)
	registrytest.StoreConfig(t, fmt.Sprintf(`{"auths": {"registry.test": {"auth": %q}, "other.test": {"auth": %[1]q}}}`, basicLogin))
	f.hosts["other.test"] = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `Basic realm="x"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
	f.requireLogin(`Basic realm="x"`, "Basic "+basicLogin, onBlobs(redirectTo("https://other.test")))
	f.expectFailure(f.ref, "other.test answered 401")

	f.hosts["auth.test"] = redirectTo("https://other.test")
	f.requireLogin(`Bearer realm="https://auth.test/token"`, "Bearer "+testToken, nil)
	f.expectFailure(f.ref, "other.test answered 401")

	registrytest.StoreConfig(t, fmt.Sprintf(`{"auths": {"registry.test": {"identitytoken": %q}}}`, testToken))
	f.expectFailure(f.ref, "refusing to resend")
	if got := f.headersSentTo("other.test"); !slices.Equal(got, []string{""}) {
		t.Errorf("it got %q", got)
	}
}

func TestWhereARegistryMayNotLead(t *testing.T) {
	for origin, want := range map[string]string{
		"http://other.test": "HTTP", "http://registry.test": "HTTP", "ftp://other.test": "ftp",
		"https://localhost:1": leadsInward, "https://127.0.0.1:1": leadsInward, "https://[::ffff:127.0.0.1]:1": leadsInward,
		"https://LOCALHOST:1": leadsInward,
	} {
		for _, isRealm := range []bool{false, true} {
			f := onRemoteHost(t)
			registrytest.StoreLogin(t, remoteHost, registrytest.Password)
			f.Intercept(onBlobs(redirectTo(origin)))
			if isRealm {
				f.requireLogin(`Bearer realm="`+origin+`/token"`, "none", nil)
				want = strings.ReplaceAll(want, "HTTP", "http")
			}
			f.expectFailure(f.ref, want)
			for _, r := range f.sent {
				if r.URL.Scheme != "https" || r.URL.Host != remoteHost {
					t.Errorf("%v was asked", r.URL)
				}
			}
		}
	}
	f := onRemoteHost(t)
	f.Intercept(onBlobs(redirectTo("https://" + remoteHost)))
	f.expectFailure(f.ref, "redirects more than 10 times")
}

func TestARegistryOnLoopbackLeadsOutOnlyOverHTTPS(t *testing.T) {
	f := onRemoteHost(t)
	f.ref.Registry = "localhost:1"
	f.hosts = map[string]http.Handler{f.ref.Registry: f.Mock, "other.test": redirectTo("http://localhost:2")}
	f.Intercept(onBlobs(redirectTo("http://other.test")))
	f.expectFailure(f.ref, "plain HTTP is for loopback only")
	f.Intercept(onBlobs(redirectTo("https://other.test")))
	f.expectFailure(f.ref, "localhost:2 "+leadsInward)
}

func TestAddressesAreCheckedAsTheyAreDialed(t *testing.T) {
	mock, host := registrytest.Start(t)
	ctx := context.WithValue(t.Context(), addressRuleKey{}, remoteAddress) // as for a remote name that resolves to loopback
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+host, nil)
	must(t, err)
	response, err := newNetwork().RoundTrip(request)
	if err == nil {
		_ = response.Body.Close()
	}
	if _, isRefused := errors.AsType[*refusedHop](err); !isRefused || len(mock.TakeRequests()) > 0 {
		t.Errorf("got %v", err)
	}
	for address, isInward := range map[string]bool{"0.0.0.0": true, "::": true, "169.254.0.1": true, "fe80::1": true, "192.0.2.1": false} {
		parsed := netip.MustParseAddr(address)
		if (remoteAddress.check(parsed) != nil) != isInward || loopbackAddress.check(parsed) == nil {
			t.Errorf("%s is judged wrongly", address)
		}
	}
}

func TestRefusedLogins(t *testing.T) {
	f := onRemoteHost(t)
	f.requireLogin(`Basic realm="x"`, "none", nil)
	f.expectFailure(f.ref, "asks for a login", "no login is stored", "docker login registry.test")
	registrytest.StoreLogin(t, remoteHost, registrytest.Password)
	f.expectFailure(f.ref, "401 Unauthorized", "not Basic ***, ***", "the stored login was refused")
	_, err := Push(t.Context(), testModule, "a.wasm", f.ref, f.options)
	expectError(t, err, "cannot push", "the stored login was refused")

	// The library's error would quote this entry, decoded.
	withoutColon := base64.StdEncoding.EncodeToString([]byte(registrytest.Password))
	registrytest.StoreConfig(t, fmt.Sprintf(`{"auths": {"registry.test": {"auth": %q}}}`, withoutColon))
	f.expectFailure(f.ref, "config.json is damaged")
	registrytest.StoreConfig(t, "{")
	f.expectFailure(f.ref, "cannot be read as JSON")
	registrytest.StoreConfig(t, `{"credsStore": "of-no-such-name"}`)
	f.expectFailure(f.ref, "docker-credential-of-no-such-name, which is not installed")

	f.hosts["auth.test"] = http.HandlerFunc(giveToken)
	f.requireLogin(`Bearer realm="https://auth.test/token"`, "none", nil)
	f.expectFailure(f.ref, "not Bearer ***")
	f.requireLogin(`Bearer realm="https://auth.test/token"`, "Bearer "+testToken, nil)
	f.expectModule(f.ref, testModule) // a public module, in spite of the broken store
}

func TestAHelperThatServesEveryHostPermitsNone(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the helper is a shell script")
	}
	f := onRemoteHost(t)
	dir := t.TempDir()
	asked := filepath.Join(dir, "asked")
	script := fmt.Sprintf("#!/bin/sh\n: >%q\nread -r answer <<END\n{\"Username\": %q, \"Secret\": %q}\nEND\necho \"$answer\"\n",
		asked, registrytest.User, registrytest.Password)
	must(t, os.WriteFile(filepath.Join(dir, "docker-credential-any"), []byte(script), 0o700))
	t.Setenv("PATH", dir+string(filepath.ListSeparator)+os.Getenv("PATH"))
	f.requireLogin(`Basic realm="x"`, "Basic "+basicLogin, nil)
	f.options.IsChosen = false

	registrytest.StoreConfig(t, `{"credsStore": "any", "auths": {"other.test": {}}}`)
	f.expectFailure(f.ref, "--allow-registry")
	if _, err := os.Stat(asked); err == nil {
		t.Error("the helper was asked")
	}
	for _, config := range []string{`{"credsStore": "any", "auths": {"registry.test": {}}}`, `{"credHelpers": {"registry.test": "any"}}`} {
		registrytest.StoreConfig(t, config)
		f.expectModule(f.ref, testModule)
	}
}
