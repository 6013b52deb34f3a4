package hub

import (
	"context"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/host/internal/web"
	"github.com/trainhost/trainhost/internal/files"
)

// progressInterval is the least time between two reports of one file's progress.
const progressInterval = 100 * time.Millisecond

// download brings one file into the cache. It appends to BLOB.incomplete, which a later process goes on with,
// and gives that the blob's name only once its hash is right.
type download struct {
	*remote
	name    string
	address *url.URL
	file    remoteFile
	// limit is the most bytes that the file may have, which is its size if the hub gave one.
	limit int64

	partial *os.File
	// done is the size of partial.
	done     int64
	reported time.Time
}

// run makes the file appear at pointer. Of the processes that call it at once, one downloads and the others wait.
func (d *download) run(ctx context.Context, pointer string) error {
	if err := d.cache.prepare(pointer); err != nil {
		return err
	}
	blob := d.cache.blob(d.file.etag)
	partial := blob + ".incomplete"
	lock, err := d.cache.lock(ctx, d.file.etag, func() { d.inform("waiting for another process that is downloading %s", d.name) })
	switch {
	case ctx.Err() != nil:
		_ = lock.Close()
		return context.Cause(ctx)
	case errors.Is(err, errors.ErrUnsupported), errors.Is(err, syscall.ENOLCK), errors.Is(err, fs.ErrPermission):
		// Some network file systems have no locks, and in a shared cache a lock's file may be someone else's.
		partial = blob + "." + rand.Text() + ".incomplete"
		defer os.Remove(partial)
	case err != nil:
		return err
	}
	defer lock.Close()
	if exists(pointer) {
		return nil
	}
	isNew := !exists(blob)
	if isNew {
		if err := d.fill(ctx, partial); err != nil {
			return err
		}
		if err := os.Rename(partial, blob); err != nil {
			return err
		}
	}
	return d.cache.link(ctx, d.file.etag, pointer, isNew)
}

// fill leaves the whole, verified file at path.
func (d *download) fill(ctx context.Context, path string) (err error) {
	d.partial, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer d.partial.Close()
	d.done, err = d.partial.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	wasResumed := d.done > 0
	err = d.complete(ctx)
	if errors.Is(err, errDamaged) && wasResumed { // the earlier part may be to blame
		err = d.complete(ctx)
	}
	if err != nil {
		return err
	}
	if err := d.partial.Sync(); err != nil {
		return err
	}
	d.progress(Progress{File: d.name, Done: d.done, Total: d.done})
	return d.partial.Close()
}

var errDamaged = errors.New("the download is damaged")

// complete fetches what is missing and verifies the whole. It drops a file that is damaged.
func (d *download) complete(ctx context.Context) error {
	err := d.transferWithRetries(ctx)
	if err == nil {
		err = d.verify(ctx)
	}
	if !errors.Is(err, errDamaged) {
		return err
	}
	if err := d.restart(); err != nil {
		return err
	}
	return fmt.Errorf("%w; it was discarded, so try again, and check HF_ENDPOINT and any proxy if it stays so", err)
}

func (d *download) restart() error {
	d.done = 0
	return d.partial.Truncate(0)
}

func (d *download) transferWithRetries(ctx context.Context) error {
	furthest := d.done
	for failures := 1; d.done != d.file.size; failures++ {
		err := d.transfer(ctx)
		if err == nil {
			break
		}
		if d.done > furthest { // a poor connection gets there in the end
			furthest, failures = d.done, 1
		}
		if err := d.pause(ctx, d.name, err, failures); err != nil {
			return err
		}
	}
	return nil
}

// transfer makes one request, for the rest of the file. It starts at the hub each time, since a redirect's signature expires.
func (d *download) transfer(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := d.client.stallTimeout
	watchdog := time.AfterFunc(timeout, func() { cancel(web.Silence(timeout)) })
	defer watchdog.Stop()
	response, err := d.request(ctx)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	buffer := make([]byte, 256<<10)
	for {
		d.report()
		watchdog.Reset(timeout)
		n, readErr := response.Body.Read(buffer)
		watchdog.Stop() // a slow disk is not the server's silence
		if int64(n) > d.limit-d.done {
			return fmt.Errorf("%w: the server sends more than %d bytes", errDamaged, d.limit)
		}
		if _, err := d.partial.WriteAt(buffer[:n], d.done); err != nil {
			return err
		}
		d.done += int64(n)
		isEnd := errors.Is(readErr, io.EOF)
		switch {
		case isEnd && d.done >= d.file.size:
			return nil
		case isEnd, errors.Is(readErr, io.ErrUnexpectedEOF):
			return d.client.connectionFailure(ctx, response.Request.URL, fmt.Errorf("the connection was cut after %d bytes", d.done))
		case readErr != nil:
			return d.client.connectionFailure(ctx, response.Request.URL, readErr)
		}
	}
}

// request returns a response whose body starts at d.done. It goes back to the start for a server that cannot resume.
func (d *download) request(ctx context.Context) (*http.Response, error) {
	header := http.Header{}
	if d.done > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", d.done))
	}
	response, err := d.client.send(ctx, http.MethodGet, d.address, header, func(*http.Response) bool { return true })
	refusal, isRefused := errors.AsType[*statusError](err)
	switch {
	case isRefused && refusal.status == http.StatusRequestedRangeNotSatisfiable && d.done > 0:
	case err != nil:
		return nil, err
	case response.StatusCode != http.StatusPartialContent && d.done > 0:
		if err := d.restart(); err != nil {
			_ = response.Body.Close()
			return nil, err
		}
		return response, nil
	case d.done == 0, strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", d.done)):
		return response, nil
	default:
		_ = response.Body.Close()
	}
	if err := d.restart(); err != nil {
		return nil, err
	}
	return d.request(ctx)
}

// report leaves the last report, in which Done is Total, for when the file has been verified.
func (d *download) report() {
	if time.Since(d.reported) >= progressInterval && d.done != d.file.size {
		d.reported = time.Now()
		d.progress(Progress{File: d.name, Done: d.done, Total: d.file.size})
	}
}

// verify reads the file back, so that the hash covers what is on the disk, whoever wrote it.
func (d *download) verify(ctx context.Context) error {
	hash := sha256.New()
	if !sha256Pattern.MatchString(d.file.etag) {
		hash = sha1.New()
		fmt.Fprintf(hash, "blob %d\x00", d.done)
	}
	if err := files.Copy(ctx, hash, io.NewSectionReader(d.partial, 0, d.done)); err != nil {
		return err
	}
	if sum := hex.EncodeToString(hash.Sum(nil)); sum != d.file.etag {
		return fmt.Errorf("%w: its hash is %s, and the hub gives %s", errDamaged, sum, d.client.quote(d.file.etag))
	}
	return nil
}

// adviseOnDisk adds the way out to an error of the cache's file system, and leaves any other as it is.
func (d *download) adviseOnDisk(err error) error {
	_, isOfPath := errors.AsType[*fs.PathError](err)
	_, isOfLink := errors.AsType[*os.LinkError](err)
	switch {
	case isDiskFull(err):
		needed := "more room"
		if d.file.size > d.done {
			needed = humanize.IBytes(uint64(d.file.size-d.done)) + " more"
		}
		return fmt.Errorf("the disk of %s is full, and the file needs %s; free some space and run again, which resumes the download, "+
			"or set HF_HUB_CACHE to a folder on another disk", d.cache.root, needed)
	case isOfPath, isOfLink:
		// The cause is not wrapped, or a folder that is missing would pass for a file that the model lacks.
		return fmt.Errorf("the cache %s cannot be written: %s; set HF_HUB_CACHE to a folder that can",
			d.cache.root, files.Cause(err).Error())
	}
	return err
}

func isDiskFull(err error) bool {
	const windowsHandleDiskFull, windowsDiskFull = 39, 112
	errno, _ := errors.AsType[syscall.Errno](err)
	if runtime.GOOS == "windows" {
		return errno == windowsHandleDiskFull || errno == windowsDiskFull
	}
	return errno == syscall.ENOSPC || errno == syscall.EDQUOT
}
