package source

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/trainhost/trainhost/internal/files"
)

// remoteFile is served as Name with .gz added. Size and SHA256 are those of its unpacked content, since mirrors pack it anew.
type remoteFile struct {
	Name   string
	Size   int64
	SHA256 string
}

// downloader says where files come from and where they go.
type downloader struct {
	Dir string
	// Mirrors are the URLs of directories, tried in order.
	Mirrors []string
	// Patience is how long a server may send nothing.
	Patience time.Duration
	// Starting is called before each download.
	Starting func(url string)
}

// Fetch leaves the file unpacked in Dir, unless it is there and intact. Any number of processes may call it at once.
func (f downloader) Fetch(ctx context.Context, file remoteFile) error {
	path := filepath.Join(f.Dir, file.Name)
	if file.isAt(path) {
		return nil
	}
	if err := os.MkdirAll(f.Dir, 0o700); err != nil {
		return err
	}
	var failures []string
	for _, mirror := range f.Mirrors {
		address, err := url.Parse(strings.TrimSuffix(mirror, "/") + "/" + file.Name + ".gz")
		if err != nil {
			return fmt.Errorf("the mirror is not a URL: %w", errors.Unwrap(err))
		}
		f.Starting(address.Redacted())
		// On Windows the rename fails if another process has got there first and is reading.
		if err = f.fetchFrom(ctx, address, file, path); err == nil || file.isAt(path) {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		failures = append(failures, fmt.Sprintf("%s: %v", address.Redacted(), err))
	}
	return errors.New(strings.Join(failures, "; "))
}

func (f downloader) fetchFrom(ctx context.Context, address *url.URL, file remoteFile, path string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(f.Patience, func() { cancel(fmt.Errorf("the server sent nothing for %v", f.Patience)) })
	defer watchdog.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	request.Close = true // an idle connection would outlive the run
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return cmp.Or(context.Cause(ctx), errors.Unwrap(err), err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	// Gzip never doubles a file, but a stream of empty blocks could go on for ever.
	body := io.LimitReader(response.Body, 2*file.Size+1<<16)
	var bad error
	err = files.Replace(path, func(w io.Writer) error {
		bad = file.unpack(w, watched{body, func() { watchdog.Reset(f.Patience) }})
		return bad
	})
	if err == nil {
		return nil
	}
	return cmp.Or(context.Cause(ctx), bad, err)
}

// watched reports each read.
type watched struct {
	io.Reader
	alive func()
}

func (w watched) Read(p []byte) (int, error) {
	defer w.alive()
	return w.Reader.Read(p)
}

// unpack also takes content that a server or a proxy has unpacked.
func (f remoteFile) unpack(w io.Writer, body io.Reader) (err error) {
	buffered := bufio.NewReader(body)
	var content io.Reader = buffered
	if head, _ := buffered.Peek(64); bytes.HasPrefix(head, []byte{0x1f, 0x8b}) {
		content, err = gzip.NewReader(buffered)
	} else {
		err = files.Diagnose(head)
	}
	if err == nil {
		err = f.copy(w, content)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the download was cut short")
	}
	return err
}

func (f remoteFile) copy(w io.Writer, content io.Reader) error {
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(w, hash), io.LimitReader(content, f.Size+1)); err != nil {
		return err
	}
	if sum := hex.EncodeToString(hash.Sum(nil)); sum != f.SHA256 {
		return fmt.Errorf("the checksum is wrong: unpacked, its SHA-256 is %s and not %s", sum, f.SHA256)
	}
	return nil
}

func (f remoteFile) isAt(path string) bool {
	content, err := os.Open(path)
	if err != nil {
		return false
	}
	defer content.Close()
	return f.copy(io.Discard, content) == nil
}
