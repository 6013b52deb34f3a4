package source

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/gzip"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/parquet"
	"github.com/trainhost/trainhost/internal/format/xlsx"
	"github.com/trainhost/trainhost/internal/tensor/heap"
)

const (
	// mostTextBytes is the longest text that is held as a whole, once unpacked and in UTF-8.
	mostTextBytes = 1<<31 - 2
	// mostUnpacked is how many times the memory limit a gzip file may unpack to. What is not held takes no memory,
	// so without this a small file of blank lines would be read for hours.
	mostUnpacked = 8
	bufferBytes  = 128 << 10
)

var (
	errTooLong = errors.New("the text is longer than 2 GiB; split it, or save the data as .safetensors")
	errEmpty   = errors.New("the file is empty")
)

// textOptions say how to read a file.
type textOptions struct {
	// Encoding names that of a file which has no byte-order mark and is not UTF-8.
	Encoding string
	// Version1 reads such a file as version 1 of the stored encoding did, which knew no names.
	Version1 bool
	// Admit is asked before an allocation, about all the memory that is then in use.
	Admit func(bytes int64) error
	// MostBytes, unless it is 0, is the most that Admit allows, on all ranks together.
	MostBytes int64
}

// textFile is a file of text, gzipped or not and in any encoding. The errors of its methods do not name it.
type textFile struct {
	io.Closer
	content io.ReaderAt
	size    int64
	// held is the memory of the content, which is that of a pipe.
	held    int64
	options textOptions
}

func (r Request) openTextFile(path string) (*textFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, files.Cause(err)
	}
	f := &textFile{Closer: file, content: file}
	f.options = textOptions{Encoding: r.Config.Encoding, Version1: r.Version1, Admit: r.admitUnpacked}
	ranks := int64(r.Ranks.Size())
	f.options.MostBytes = min(r.MostBytes, math.MaxInt64/ranks) * ranks
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		f.size = info.Size()
	} else if err == nil {
		err = f.hold(file)
	}
	if err != nil {
		file.Close()
		return nil, files.Cause(err)
	}
	return f, nil
}

// hold takes the content from a pipe, since some of a text is looked at more than once.
func (f *textFile) hold(pipe io.Reader) error {
	var content bytes.Buffer
	for {
		// The buffer doubles when it grows, and is then there twice.
		if err := f.options.Admit(3 * int64(content.Len())); err != nil {
			return err
		}
		_, err := io.CopyN(&content, pipe, bufferBytes)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
	}
	f.content = bytes.NewReader(content.Bytes())
	f.size = int64(content.Len())
	f.held = int64(content.Cap())
	return nil
}

// streamText is textFile.stream for the file at path.
func (r Request) streamText(path string) (io.ReadCloser, error) {
	file, err := r.openTextFile(path)
	if err != nil {
		return nil, err
	}
	text, err := file.stream()
	if err != nil {
		file.Close()
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{text, file}, nil
}

// stream reads the text from its start, as valid UTF-8 without a byte-order mark, in which every line ends in \n alone.
func (f *textFile) stream() (io.Reader, error) {
	content, err := f.unpack()
	if err != nil {
		return nil, err
	}
	head, err := peekHead(content)
	switch {
	case err != nil:
		return nil, err
	case len(head) == 0:
		return nil, errEmpty
	case xlsx.MayBeWorkbook(head):
		return nil, errors.New("this is a workbook or a zip archive, not text; name a workbook FILE.xlsx, or unpack the archive")
	case parquet.MayBeParquet(head):
		return nil, errors.New("this is a Parquet file, not text; name it FILE.parquet")
	case bytes.HasPrefix(head, []byte("version https://git-lfs")):
		return nil, files.Diagnose(head)
	}
	return f.toUTF8(content, head)
}

// peekHead returns enough of a file to tell what it is.
func peekHead(content *bufio.Reader) ([]byte, error) {
	head, err := content.Peek(64)
	if errors.Is(err, io.EOF) {
		return head, nil
	}
	return head, err
}

// unpack reads the content from its start, and through gzip if it is packed.
func (f *textFile) unpack() (*bufio.Reader, error) {
	content := bufio.NewReaderSize(plainErrors{io.NewSectionReader(f.content, 0, f.size)}, int(min(max(f.size, 64), bufferBytes)))
	head, err := peekHead(content)
	if err != nil || !bytes.HasPrefix(head, []byte{0x1f, 0x8b}) {
		return content, err
	}
	unpacked, err := gzip.NewReader(content)
	if err != nil {
		return nil, plainError(err)
	}
	return bufio.NewReaderSize(&boundedUnpacking{reader: plainErrors{unpacked}, limit: f.options.MostBytes}, bufferBytes), nil
}

// plainErrors words a reader's errors for the user.
type plainErrors struct{ reader io.Reader }

func (r plainErrors) Read(p []byte) (int, error) {
	count, err := r.reader.Read(p)
	return count, plainError(err)
}

func plainError(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return files.ErrCutShort
	}
	return files.Cause(err)
}

// boundedUnpacking fails once it has read mostUnpacked times the limit, unless that is 0.
type boundedUnpacking struct {
	reader       io.Reader
	limit, total int64
}

func (r *boundedUnpacking) Read(p []byte) (int, error) {
	if r.limit > 0 && r.total/mostUnpacked > r.limit {
		return 0, fmt.Errorf("the file unpacks to over %d times the %s that --max-memory leaves for it; unpack it, or raise --max-memory",
			mostUnpacked, humanize.IBytes(uint64(r.limit)))
	}
	count, err := r.reader.Read(p)
	r.total += int64(count)
	return count, err
}

// measure returns the length of all that stream gives. It reads that, since the length in a gzip file is only a claim.
func (f *textFile) measure() (int64, error) {
	text, err := f.stream()
	if err != nil {
		return 0, err
	}
	size, err := io.Copy(io.Discard, io.LimitReader(text, mostTextBytes+1))
	if err == nil && size > mostTextBytes {
		err = errTooLong
	}
	return size, err
}

// readMeasured returns all that stream gives.
func (f *textFile) readMeasured(size int64) ([]byte, error) {
	if err := f.options.Admit(f.held + size); err != nil {
		return nil, err
	}
	text, err := f.stream()
	if err != nil {
		return nil, err
	}
	heap.MakeRoom(int(size))
	whole := make([]byte, size)
	_, err = io.ReadFull(text, whole)
	return whole, plainError(err)
}
