package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/internal/format/safetensors"
)

var errOffline = errors.New("HF_HUB_OFFLINE is set")

// remote is one commit of a model on the hub. It decides what comes from the cache, and what the hub is asked.
type remote struct {
	source  Source
	commit  string
	cache   cache
	client  *client
	options Options
	// unavailable is why the hub was given up on, so that each file that the model may lack does not wait for it again.
	unavailable error
	// isAnnounced says that the user has been told which host is contacted.
	isAnnounced bool
}

func newRemote(source Source, options Options, env environment) (*remote, error) {
	if err := source.check(); err != nil {
		return nil, err
	}
	root, err := env.cacheDir()
	if err != nil {
		return nil, err
	}
	r := &remote{source: source, cache: newCache(root, source.Name), options: options}
	if env.isOffline() {
		r.unavailable = errOffline
		return r, nil
	}
	r.client, err = newClient(env)
	return r, err
}

func (r *remote) inform(format string, args ...any) {
	if r.options.Inform != nil {
		r.options.Inform(Prefix + r.source.Name + ": " + fmt.Sprintf(format, args...))
	}
}

func (r *remote) progress(p Progress) {
	if r.options.Progress != nil {
		r.options.Progress(p)
	}
}

// pin finds the commit of the source's revision. A commit that is cached needs no question.
func (r *remote) pin(ctx context.Context) error {
	revision := cmp.Or(r.source.Revision, defaultRevision)
	cached := revision
	if !commitPattern.MatchString(revision) {
		cached = r.cache.readRef(revision)
	}
	isCached := cached != "" && exists(r.cache.snapshot(cached))
	if isCached && (cached == revision || r.client == nil) {
		r.commit = cached
		return nil
	}
	if r.client == nil {
		return fmt.Errorf("it is not in the cache %s, and %w; unset that to download it", r.cache.root, errOffline)
	}
	file, err := r.describe(ctx, revision, ConfigFile, !isCached)
	if refusal, ok := errors.AsType[*statusError](err); ok && refusal.isMissingFile() && commitPattern.MatchString(refusal.commit) {
		file.commit, err = refusal.commit, nil
	}
	if isCached && isUnavailable(err) {
		r.inform("using the cached revision %.12s (%v)", cached, err)
		r.commit, r.unavailable = cached, err
		return nil
	}
	if err != nil {
		return r.client.advise(err, r.source)
	}
	r.commit = file.commit
	r.cache.writeRef(revision, r.commit)
	return nil
}

// describe tries again only if it is told to persist, since waiting is pointless when the cache can answer.
func (r *remote) describe(ctx context.Context, revision, name string, persist bool) (remoteFile, error) {
	r.announce()
	for failures := 1; ; failures++ {
		file, err := r.client.describe(ctx, r.url(revision, name))
		if err == nil && commitPattern.MatchString(revision) && file.commit != revision {
			return remoteFile{}, fmt.Errorf("%s serves commit %s in place of %s; use an HF_ENDPOINT that has that revision",
				r.client.endpoint.Host, r.client.quote(file.commit), revision)
		}
		if err == nil || !persist {
			return file, err
		}
		if err := r.pause(ctx, name, err, failures); err != nil {
			return remoteFile{}, err
		}
	}
}

// announce comes before the first request. The name may be from a stranger's job or run, so the user learns where the token goes.
func (r *remote) announce() {
	if r.isAnnounced {
		return
	}
	r.isAnnounced = true
	if token := r.client.token; token.secret != "" {
		r.inform("contacting %s, with the token in %s", r.client.endpoint.Host, token.origin)
	} else {
		r.inform("contacting %s", r.client.endpoint.Host)
	}
}

func (r *remote) url(revision, name string) *url.URL {
	return r.client.fileURL(r.source.Name, revision, name)
}

// pause waits for the next attempt after a failure, or returns the error that ends the attempts.
func (r *remote) pause(ctx context.Context, name string, failure error, failures int) error {
	wait, ok := waitAfter(failure, failures)
	if !ok {
		return failure
	}
	r.inform("%s: %v; trying again in %v", name, failure, wait)
	return r.client.sleep(ctx, wait)
}

func (r *remote) pointer(name string) string { return filepath.Join(r.cache.snapshot(r.commit), name) }

// hasWeights reports whether the commit has been used before, and so whether its other files are likely to be cached too.
func (r *remote) hasWeights() bool {
	return exists(r.pointer(safetensors.WeightsFile)) || exists(r.pointer(safetensors.IndexFile))
}

// missingError is fs.ErrNotExist in better words.
type missingError string

func (e missingError) Error() string { return string(e) }
func (e missingError) Unwrap() error { return fs.ErrNotExist }

const errMissing = missingError("the model has no such file")

// find asks about a file that is not cached, of which the cache knows so much. If the model lacks it, the error matches fs.ErrNotExist.
func (r *remote) find(ctx context.Context, name string, known presence) (remoteFile, error) {
	if known == absent {
		return remoteFile{}, errMissing
	}
	// Readers ask for many files that most models lack, and a cache that others filled has no record of them all.
	// So without the hub such a file counts as absent, as it does in transformers.
	isProbablyAbsent := known == unknown && (r.client == nil || r.hasWeights())
	if r.client == nil {
		text := fmt.Sprintf("it is not in the cache %s, and %v; unset that to download it", r.cache.root, errOffline)
		if isProbablyAbsent {
			return remoteFile{}, missingError(text)
		}
		return remoteFile{}, errors.New(text)
	}
	var file remoteFile
	err := r.unavailable
	if err == nil || !isProbablyAbsent {
		file, err = r.describe(ctx, r.commit, name, !isProbablyAbsent)
	}
	if refusal, ok := errors.AsType[*statusError](err); ok && refusal.isMissingFile() {
		// A bare 404 may come from a mirror that lacks the commit, and a record of it would mislead every later reader.
		if refusal.commit == r.commit || refusal.code != "" {
			r.cache.markAbsent(r.commit, name)
		}
		return remoteFile{}, errMissing
	}
	if isProbablyAbsent && isUnavailable(err) {
		r.unavailable = err
		r.inform("%s is not in the cache and the hub cannot be asked, so the model is taken to have none", name)
		return remoteFile{}, missingError("it is not in the cache: " + r.client.advise(err, r.source).Error())
	}
	return file, r.client.advise(err, r.source)
}

// fetch returns the path of a file in the cache, and downloads it first if it must.
func (r *remote) fetch(ctx context.Context, name string, known presence, limit int64) (string, error) {
	pointer := r.pointer(name)
	if exists(pointer) {
		return pointer, nil
	}
	file, err := r.find(ctx, name, known)
	if err != nil {
		return "", err
	}
	if file.size > limit {
		return "", tooLarge(file.size, limit)
	}
	if file.size >= 0 {
		limit = file.size
	}
	d := download{remote: r, name: name, address: r.url(r.commit, name), file: file, limit: limit}
	if err := d.run(ctx, pointer); err != nil {
		return "", r.client.advise(d.adviseOnDisk(err), r.source)
	}
	return pointer, nil
}

func tooLarge(size, limit int64) error {
	return fmt.Errorf("it has %s, and the limit for such a file is %s; check that this is the model that you meant",
		humanize.IBytes(uint64(size)), humanize.IBytes(uint64(limit)))
}

// existing returns the first of the names that the model has, without downloading it, or nothing.
func (r *remote) existing(ctx context.Context, names ...string) []string {
	for _, name := range names {
		if exists(r.pointer(name)) {
			return []string{name}
		}
		if r.unavailable != nil {
			continue
		}
		if _, err := r.find(ctx, name, r.cache.presenceOf(r.commit, name)); err == nil {
			return []string{name}
		}
	}
	return nil
}
