package hub

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func (f *fakeHub) expectDownloads(want ...string) {
	f.t.Helper()
	got := slices.DeleteFunc(f.takeRequests(), func(request string) bool { return !strings.HasPrefix(request, "CDN") })
	if !slices.Equal(got, want) {
		f.t.Errorf("the downloads were %q, want %q", got, want)
	}
}

func (f *fakeHub) expectNoWeights() {
	f.t.Helper()
	if exists(f.weightsBlob()) || exists(f.pointerOf(testCommit)) {
		f.t.Error("the weights appeared in the cache")
	}
}

func TestACutConnectionResumes(t *testing.T) {
	f := newFakeHub(t)
	f.intercept(nil, first(maxAttempts+1, sendPart(f.weights(), hangUp)))
	f.mustLoad("")
	f.expectDownloads("CDN", "CDN bytes=300-", "CDN bytes=600-", "CDN bytes=900-", "CDN bytes=1200-", "CDN bytes=1500-")
	size := int64(len(f.weights()))
	reports := slices.DeleteFunc(f.progress, func(p Progress) bool { return p.File != safetensors.WeightsFile })
	isEnd := func(p Progress) bool { return p.Done == size }
	if reports[0] != (Progress{safetensors.WeightsFile, 0, size}) || slices.IndexFunc(reports, isEnd) != len(reports)-1 {
		t.Errorf("the progress was %v", reports)
	}
}

func TestAServerThatNeverGetsFurtherIsGivenUp(t *testing.T) {
	f := newFakeHub(t)
	f.intercept(nil, func(w http.ResponseWriter, r *http.Request) bool {
		r.Header.Del("Range")
		return sendPart(f.weights(), hangUp)(w, r)
	})
	f.expectFailure(safetensors.WeightsFile, "the connection was cut after 300 bytes")
	f.expectNoWeights()
}

func TestAStalledDownloadTimesOut(t *testing.T) {
	f := newFakeHub(t)
	r, err := f.open(t.Context(), Prefix+testModel)
	tooltest.Check(t, err)
	r.remote.client.stallTimeout = 20 * time.Millisecond
	for _, intercept := range []interceptor{stall, sendPart(bytes.Repeat([]byte{0}, 2000), stall)} {
		f.intercept(nil, func(w http.ResponseWriter, r *http.Request) bool {
			r.Header.Del("Range")
			return intercept(w, r)
		})
		_, err = r.Weights(t.Context())
		expectError(t, err, "sent nothing for 20ms")
	}
}

func TestAnInterruptedDownloadIsResumedByTheNextRun(t *testing.T) {
	f := newFakeHub(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f.intercept(nil, sendPart(f.weights(), func(w http.ResponseWriter, r *http.Request) bool {
		for r.Context().Err() == nil {
			if info, err := os.Stat(f.weightsBlob() + ".incomplete"); err == nil && info.Size() > 0 {
				cancel()
			}
			time.Sleep(time.Millisecond)
		}
		return true
	}))
	if err := f.load(ctx, Prefix+testModel); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	f.expectNoWeights()
	f.intercept(nil, nil)
	f.mustLoad("")
	f.expectDownloads("CDN", "CDN bytes=300-")
}

func TestWhatAnEarlierRunLeftCannotSpoilADownload(t *testing.T) {
	weights := string(weightsOf("w", 7))
	ignoreRange := func(_ http.ResponseWriter, r *http.Request) bool {
		r.Header.Del("Range")
		return false
	}
	for _, c := range []struct {
		left      string
		server    interceptor
		downloads []string
	}{
		{weights, nil, nil},
		{"junk", nil, []string{"CDN bytes=4-", "CDN"}},
		{strings.Repeat("x", 9000), nil, []string{"CDN bytes=9000-", "CDN"}},
		{weights[:5], ignoreRange, []string{"CDN bytes=5-"}},
		{weights[:5], first(1, refuse(206, "", "Content-Range", "bytes 1-2/3")), []string{"CDN bytes=5-", "CDN"}},
	} {
		f := newFakeHub(t)
		write(t, f.weightsBlob()+".incomplete", c.left)
		f.intercept(nil, c.server)
		f.mustLoad("")
		f.expectDownloads(c.downloads...)
	}
}

func TestAWrongFileNeverAppears(t *testing.T) {
	serve := func(content string) interceptor {
		return func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodGet {
				_, _ = w.Write([]byte(content))
			}
			return r.Method == http.MethodGet
		}
	}
	f := newFakeHub(t)
	f.intercept(serve(strings.ToUpper(testConfig)), nil)
	f.expectFailure(ConfigFile, "the download is damaged: its hash is")
	f.intercept(nil, serve(string(weightsOf("w", 8))))
	f.expectFailure(safetensors.WeightsFile, "the download is damaged: its hash is")
	f.intercept(nil, serve(string(f.weights())+"more"))
	f.expectFailure("the server sends more than")
	f.intercept(nil, refuse(404, ""))
	f.expectFailure("404 Not Found; try again later")
	f.expectNoWeights()
	f.intercept(nil, nil)
	f.mustLoad("")
}

func TestConcurrentRunsDownloadOnce(t *testing.T) {
	const ranks = 4
	f := newFakeHub(t)
	// The one that downloads is held up until all the others wait for it.
	f.intercept(nil, func(_ http.ResponseWriter, r *http.Request) bool {
		for waiting := 0; waiting < ranks-1 && r.Context().Err() == nil; time.Sleep(time.Millisecond) {
			f.locked(func() {
				waiting = strings.Count(strings.Join(f.notices, ""), "is downloading "+safetensors.WeightsFile)
			})
		}
		return false
	})
	var group sync.WaitGroup
	for range ranks {
		group.Go(func() {
			if err := f.load(t.Context(), Prefix+testModel); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	f.expectDownloads("CDN")
}

func TestWaitingForAnotherProcessCanBeInterrupted(t *testing.T) {
	f := newFakeHub(t)
	r, err := f.open(t.Context(), Prefix+testModel)
	tooltest.Check(t, err)
	tooltest.Check(t, f.cache().prepare(f.pointerOf(testCommit)))
	lock, err := f.cache().lock(t.Context(), filepath.Base(f.weightsBlob()), nil)
	tooltest.Check(t, err)
	defer lock.Close()
	ctx, cancel := context.WithCancel(t.Context())
	r.remote.options.Inform = func(string) { cancel() }
	if _, err := r.Weights(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestACacheThatCannotBeWritten(t *testing.T) {
	f := newFakeHub(t)
	write(t, f.cache().path("blobs"), "a file in the folder's place")
	f.expectFailure("cannot be written", "set HF_HUB_CACHE")
	if !exists("/dev/full") {
		t.Skip("the rest needs /dev/full")
	}
	f = newFakeHub(t)
	tooltest.Check(t, f.cache().prepare(f.pointerOf(testCommit)))
	tooltest.Check(t, os.Symlink("/dev/full", f.weightsBlob()+".incomplete"))
	f.expectFailure("is full, and the file needs 2.0 KiB more")
	f.expectNoWeights()
}
