package job

import (
	"errors"
	"regexp"
	"strings"
)

// RegistryPrefix starts the name of a module that is in an OCI registry, and no file.
const RegistryPrefix = "oci://"

// IsReference reports whether a module's path names one in a registry.
func IsReference(path string) bool {
	return len(path) >= len(RegistryPrefix) && strings.EqualFold(path[:len(RegistryPrefix)], RegistryPrefix)
}

// IsInRegistry reports whether the module has to be pulled.
func (p Plugin) IsInRegistry() bool { return p.Wasm == nil && IsReference(p.Path) }

// loginPattern matches up to an @ that has a host after it, where that of a digest has none. A password may hold a slash.
var loginPattern = regexp.MustCompile(`(?i)(oci://)(?:\S*@([^@\s/,]+/)|[^/\s][^/\n]*@)`)

// WithoutLogin hides the USER:PASSWORD@ of every reference in a text.
func WithoutLogin(text string) string { return loginPattern.ReplaceAllString(text, "$1***@$2") }

// RefuseLogin returns an error, which does not repeat it, for a reference that holds a login.
func RefuseLogin(reference string) error {
	if !IsReference(reference) || !loginPattern.MatchString(reference) {
		return nil
	}
	return errors.New("a reference cannot hold a user or a password, which logs and runs would show; " +
		"leave them out, and store the login with `docker login` or `oras login`")
}
