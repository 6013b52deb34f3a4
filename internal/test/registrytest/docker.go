package registrytest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// Docker is a running docker-registry, which takes only User with Password.
type Docker struct {
	// Host has the port too.
	Host string
	dir  string
}

const dockerConfig = `version: 0.1
log: {level: info}
storage: {filesystem: {rootdirectory: %q}}
http: {addr: "127.0.0.1:0", secret: test}
auth: {htpasswd: {realm: test, path: %q}}
`

var listeningPattern = regexp.MustCompile(`listening on (127\.0\.0\.1:\d+)`)

// StartDocker runs Debian's docker-registry on a free port until the test ends.
func StartDocker(t testing.TB) Docker {
	t.Helper()
	tooltest.Need(t, "docker-registry")
	dir := t.TempDir()
	users, config := filepath.Join(dir, "htpasswd"), filepath.Join(dir, "config.yml")
	hash, err := bcrypt.GenerateFromPassword([]byte(Password), bcrypt.MinCost)
	tooltest.Check(t, err)
	tooltest.Check(t, os.WriteFile(users, fmt.Appendf(nil, "%s:%s\n", User, hash), 0o600))
	tooltest.Check(t, os.WriteFile(config, fmt.Appendf(nil, dockerConfig, dir, users), 0o600))

	server := exec.CommandContext(t.Context(), "docker-registry", "serve", config)
	log, err := server.StderrPipe()
	tooltest.Check(t, err)
	tooltest.Check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	var said strings.Builder
	for lines := bufio.NewScanner(log); lines.Scan(); {
		fmt.Fprintln(&said, lines.Text())
		if match := listeningPattern.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return Docker{Host: match[1], dir: dir}
		}
	}
	t.Fatalf("docker-registry did not start:\n%s", &said)
	return Docker{}
}

// BlobPath returns the file in which the registry keeps that content.
func (d Docker) BlobPath(content []byte) string {
	sum := strings.TrimPrefix(Digest(content), "sha256:")
	return filepath.Join(d.dir, "docker", "registry", "v2", "blobs", "sha256", sum[:2], sum, "data")
}
