package hub

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/trainhost/trainhost/internal/files"
)

// cacheTag asks backup programs to skip the cache. See https://bford.info/cachedir/.
const cacheTag = "Signature: 8a477f597d28d172789f06886806bc55\n"

// cache is one model's part of huggingface_hub's cache:
//
//	.locks/models--OWNER--NAME/ETAG.lock
//	models--OWNER--NAME/
//		blobs/ETAG               a file's content, under its hash
//		snapshots/COMMIT/FILE    a link to its blob
//		refs/REVISION            the commit that a branch or tag last had
//		.no_exist/COMMIT/FILE    says that the commit has no such file
//		trees/COMMIT.json        the commit's files, if huggingface_hub has listed them
//
// Its methods join what they are given into paths, so all of that must have been checked.
type cache struct {
	root, folder string
}

func newCache(root, model string) cache {
	return cache{root: root, folder: "models--" + strings.ReplaceAll(model, "/", "--")}
}

func (c cache) path(parts ...string) string {
	return filepath.Join(c.root, c.folder, filepath.Join(parts...))
}

func (c cache) blob(etag string) string { return c.path("blobs", etag) }

func (c cache) snapshot(commit string) string { return c.path("snapshots", commit) }

// exists follows links, so a file whose blob was deleted is fetched again.
func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// readRef returns the commit that a revision last had, or nothing.
func (c cache) readRef(revision string) string {
	content, _ := files.ReadBounded(c.path("refs", revision), 64)
	commit := strings.TrimSpace(string(content))
	if !commitPattern.MatchString(commit) {
		return ""
	}
	return commit
}

// writeRef does what it can, since a cache that is only read, such as a cluster's, must work too.
func (c cache) writeRef(revision, commit string) {
	if revision == commit || c.readRef(revision) == commit {
		return
	}
	// To huggingface_hub a ref without its snapshot is damage.
	if os.MkdirAll(c.snapshot(commit), 0o777) == nil {
		writeNote(c.path("refs", revision), commit)
	}
}

func writeNote(path, content string) {
	if os.MkdirAll(filepath.Dir(path), 0o777) != nil {
		return
	}
	_ = files.Replace(path, func(w io.Writer) error {
		_, err := io.WriteString(w, content)
		return err
	})
}

func (c cache) markAbsent(commit, name string) { writeNote(c.path(".no_exist", commit, name), "") }

// presence is what the cache knows of a file that it does not hold.
type presence int

const (
	unknown presence = iota
	absent
	present
)

func (c cache) presenceOf(commit, name string) presence {
	if exists(c.path(".no_exist", commit, name)) {
		return absent
	}
	var tree struct {
		Version int                        `json:"format_version"`
		Files   map[string]json.RawMessage `json:"files"`
	}
	content, _ := files.ReadBounded(c.path("trees", commit+".json"), MaxFileBytes)
	if json.Unmarshal(content, &tree) != nil || tree.Version != 1 || len(tree.Files) == 0 {
		return unknown
	}
	if _, listed := tree.Files[name]; listed {
		return present
	}
	return absent
}

// prepare makes the folders that a download of the file at pointer needs.
func (c cache) prepare(pointer string) error {
	for _, dir := range []string{c.path("blobs"), filepath.Dir(pointer), filepath.Join(c.root, ".locks", c.folder)} {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return err
		}
	}
	if tag := filepath.Join(c.root, "CACHEDIR.TAG"); !exists(tag) {
		writeNote(tag, cacheTag)
	}
	return nil
}

// lock takes huggingface_hub's lock on a blob, and calls waiting if another process has it.
// The system frees the lock of a process that dies.
func (c cache) lock(ctx context.Context, etag string, waiting func()) (*flock.Flock, error) {
	const pollInterval = 50 * time.Millisecond
	path := filepath.Join(c.root, ".locks", c.folder, etag+".lock")
	lock := flock.New(path, flock.SetFlag(os.O_RDWR|os.O_CREATE), flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		waiting()
		_, err = lock.TryLockContext(ctx, pollInterval)
	}
	return lock, err
}

// link makes a blob appear in a snapshot. Where there are no symbolic links, as for most users of Windows,
// a new blob moves there and an old one, which other snapshots may use, is copied.
func (c cache) link(ctx context.Context, etag, pointer string, isNew bool) error {
	target, err := filepath.Rel(filepath.Dir(pointer), c.blob(etag))
	if err != nil {
		return err
	}
	if exists(pointer) {
		return nil
	}
	if err := os.Remove(pointer); err != nil && !errors.Is(err, fs.ErrNotExist) { // a link whose blob is gone
		return err
	}
	if os.Symlink(target, pointer) == nil || exists(pointer) {
		return nil
	}
	if isNew {
		return os.Rename(c.blob(etag), pointer)
	}
	blob, err := os.Open(c.blob(etag))
	if err != nil {
		return err
	}
	defer blob.Close()
	return files.Replace(pointer, func(w io.Writer) error { return files.Copy(ctx, w, blob) })
}

// sha256Of returns the SHA-256 that a snapshot's link names, or nothing.
func sha256Of(pointer string) string {
	target, _ := os.Readlink(pointer)
	etag := filepath.Base(target)
	if filepath.Base(filepath.Dir(target)) != "blobs" || !sha256Pattern.MatchString(etag) {
		return ""
	}
	return etag
}
