// Package oci pushes modules to OCI registries and pulls them, in the CNCF's layout for Wasm artifacts.
//
// oras-go speaks the protocol. Around it, permission.go decides whether a registry is contacted at all, transport.go where each
// request may go and how long it may take, and failure.go what is shown of an answer. All that a server says is untrusted.
//
// Start with Pull and Push.
package oci

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry"

	"github.com/trainhost/trainhost/internal/job"
)

const (
	referenceForm = "oci://REGISTRY/NAME:TAG or oci://REGISTRY/NAME@sha256:DIGEST"
	// maxNameLength is what registries allow for the host and the name together.
	maxNameLength = 255
)

var (
	// hostPattern has ASCII alone, so that the host which a message shows is the one that is contacted.
	hostPattern   = regexp.MustCompile(`^([a-z0-9_]([a-z0-9_.-]*[a-z0-9])?|\[[0-9a-f:.]+\])(:[0-9]{1,5})?$`)
	digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
)

// Reference names a module in a registry, by a tag or a digest. If it has both, the tag is only a label.
type Reference struct {
	// Registry is a host in lower case, with any port.
	Registry   string
	Repository string
	Tag        string
	// Digest is that of the manifest, and not of the module.
	Digest digest.Digest
}

// ParseReference reads oci://REGISTRY/NAME followed by :TAG, @sha256:DIGEST or both. It looks at neither the disk nor the network.
func ParseReference(text string) (Reference, error) {
	if err := job.RefuseLogin(text); err != nil {
		return Reference{}, err
	}
	// What follows an @ may be no digest, and what comes before it may then be a password.
	shown := text
	if strings.Contains(text, "@") && !strings.Contains(text, "@sha256:") {
		shown = "the reference"
	}
	if !job.IsReference(text) {
		return Reference{}, fmt.Errorf("%.300s does not start with %s; write %s", shown, job.RegistryPrefix, referenceForm)
	}
	name, sum, hasDigest := strings.Cut(text[len(job.RegistryPrefix):], "@")
	host, name, _ := strings.Cut(name, "/")
	repository, tag, hasTag := strings.Cut(name, ":")
	parts := registry.Reference{Registry: strings.ToLower(host), Repository: repository, Reference: tag}
	var problem string
	switch {
	case hasDigest && !digestPattern.MatchString(sum):
		problem = "has no digest after its @, which is sha256: and 64 hexadecimal digits in lower case"
	case repository == "":
		problem = "needs both a registry and a name"
	case !hostPattern.MatchString(parts.Registry):
		problem = "does not start with a registry's host, such as ghcr.io or localhost:5000"
	case parts.ValidateRepository() != nil || len(host)+len("/")+len(repository) > maxNameLength:
		problem = "has a name that no registry takes: use lower-case letters and digits, joined by / . _ or -, 255 at most with the host"
	case hasTag && parts.ValidateReferenceAsTag() != nil:
		problem = "has a tag that no registry takes: use up to 128 letters, digits and _ . or -"
	case !hasTag && !hasDigest:
		problem = "has no tag"
	default:
		return Reference{Registry: parts.Registry, Repository: repository, Tag: tag, Digest: digest.Digest(sum)}, nil
	}
	return Reference{}, fmt.Errorf("%.300s %s; write %s", shown, problem, referenceForm)
}

// String returns the text that ParseReference reads.
func (r Reference) String() string {
	text := job.RegistryPrefix + r.Registry + "/" + r.Repository
	if r.Tag != "" {
		text += ":" + r.Tag
	}
	if r.Digest != "" {
		text += "@" + r.Digest.String()
	}
	return text
}

// FileName is what messages and a run's directory call the module. It is never the server's choice.
func (r Reference) FileName() string { return fmt.Sprintf("%.100s.wasm", path.Base(r.Repository)) }

// ResolvedTo reports whether pulling r has given, or could have given, the pinned reference.
func (r Reference) ResolvedTo(pinned Reference) bool {
	if r.Digest != "" {
		return r.Digest == pinned.Digest
	}
	pinned.Digest = ""
	return r == pinned
}

func (r Reference) forORAS() registry.Reference {
	return registry.Reference{Registry: r.Registry, Repository: r.Repository, Reference: cmp.Or(r.Digest.String(), r.Tag)}
}

// isLoopback goes by the name alone, since a lookup is a contact too, and its answer can change. The name has no port.
func isLoopback(hostname string) bool {
	address, err := netip.ParseAddr(hostname)
	return strings.EqualFold(hostname, "localhost") || (err == nil && address.IsLoopback())
}
