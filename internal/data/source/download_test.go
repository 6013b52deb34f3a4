package source

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	content = bytes.Repeat([]byte("rows"), 100)
	file    = remoteFile{Name: "rows", Size: int64(len(content)), SHA256: fmt.Sprintf("%x", sha256.Sum256(content))}
)

func packed(content []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(content)
	_ = w.Close()
	return out.Bytes()
}

func sending(body []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }
}

func fetcher(t *testing.T, handlers ...http.HandlerFunc) downloader {
	f := downloader{Dir: t.TempDir(), Patience: time.Minute, Starting: func(string) {}}
	for _, handler := range handlers {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		f.Mirrors = append(f.Mirrors, server.URL)
	}
	return f
}

func TestManyAtOnceRepairTheCacheFromTheMirrorThatWorks(t *testing.T) {
	for _, body := range [][]byte{packed(content), content} {
		f := fetcher(t, http.NotFound, sending(body))
		path := filepath.Join(f.Dir, file.Name)
		if err := os.WriteFile(path, content[1:], 0o600); err != nil {
			t.Fatal(err)
		}
		var all sync.WaitGroup
		for range 8 {
			all.Go(func() {
				err := f.Fetch(t.Context(), file)
				if got, _ := os.ReadFile(path); err != nil || !bytes.Equal(got, content) {
					t.Errorf("got %d bytes and %v", len(got), err)
				}
			})
		}
		all.Wait()
		f.Starting = func(string) { t.Error("an intact file was fetched again") }
		if err := f.Fetch(t.Context(), file); err != nil {
			t.Error(err)
		}
	}
}

func TestABadDownloadNamesTheFileAndTheCauseAndLeavesNothing(t *testing.T) {
	whole := packed(content)
	for want, handler := range map[string]http.HandlerFunc{
		"the download was cut short": sending(whole[:len(whole)-9]),
		"the download was cut": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", fmt.Sprint(len(content)))
			_, _ = w.Write(content[:100])
		},
		"this is a web page":            sending([]byte("<!DOCTYPE html><title>Sign in to the network</title>")),
		"the checksum is wrong":         sending(packed(make([]byte, 1<<20))),
		"the server answered 404":       http.NotFound,
		"the server sent nothing for 5": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		f := fetcher(t, handler)
		if strings.Contains(want, "nothing") {
			f.Patience = 50 * time.Millisecond
		}
		err := f.Fetch(t.Context(), file)
		if left, _ := os.ReadDir(f.Dir); err == nil || !strings.Contains(err.Error(), "/rows.gz: "+want) || len(left) > 0 {
			t.Errorf("got %v and the files %v, want %s", err, left, want)
		}
	}
}

func TestCancelling(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	f := fetcher(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(content[:100])
		_ = http.NewResponseController(w).Flush()
		cancel()
		<-r.Context().Done()
	})
	err := f.Fetch(ctx, file)
	if left, _ := os.ReadDir(f.Dir); !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Errorf("got %v and the files %v", err, left)
	}
}
