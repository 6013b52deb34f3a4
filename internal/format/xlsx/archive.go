package xlsx

import (
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/tensor/heap"
)

const (
	// A part of more than smallPart bytes may be mostPacking times its packed size. Real sheets stay under 50.
	smallPart   = 16 << 20
	mostPacking = 200
	// mostTokenBytes is the longest tag or text. A cell has at most 32,767 characters.
	mostTokenBytes = 1 << 20
	mostDepth      = 64
	// The library keeps about this much for an element and for an attribute.
	bytesPerTag       = 256
	bytesPerAttribute = 64
)

// archive gives out a workbook's parts, and counts the memory and the work that they take.
type archive struct {
	// members are listed by their names in lower case.
	members   map[string]*zip.File
	size      int64
	admit     Admit
	held      int64
	allowance *files.Allowance
}

func newArchive(listed *zip.Reader, size int64, admit Admit) *archive {
	a := &archive{members: map[string]*zip.File{}, size: size, admit: admit, allowance: files.NewAllowance(size)}
	for _, member := range listed.File {
		a.members[strings.ToLower(strings.ReplaceAll(member.Name, `\`, "/"))] = member
	}
	return a
}

func (a *archive) find(name string) *zip.File { return a.members[strings.ToLower(name)] }

// hold counts memory that is about to be taken for good.
func (a *archive) hold(bytes int64) error {
	a.held += bytes
	return a.admit(a.held)
}

// open refuses a part that could not be loaded. The zip reader fails if one is longer than it claims.
func (a *archive) open(name string) (part io.ReadCloser, size int64, err error) {
	member := a.find(name)
	if member == nil {
		return nil, 0, damaged("it lacks %s", name)
	}
	packed := min(member.CompressedSize64, uint64(a.size))
	if member.UncompressedSize64 > max(smallPart, mostPacking*packed) {
		return nil, 0, fmt.Errorf("the workbook's %.80s unpacks to %s, over %d times its size; if it is not damaged, save the sheet as CSV",
			name, humanize.IBytes(member.UncompressedSize64), mostPacking)
	}
	size = int64(member.UncompressedSize64)
	if err := a.admit(a.held + size); err != nil {
		return nil, 0, err
	}
	if part, err = member.Open(); err != nil {
		return nil, 0, damaged("%s: %v", name, err)
	}
	return part, size, nil
}

func (a *archive) load(name string) ([]byte, error) {
	part, size, err := a.open(name)
	if err != nil {
		return nil, err
	}
	defer part.Close()
	a.held += size
	heap.MakeRoom(int(size))
	content := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead)) // with room for the read that finds the end
	if _, err := content.ReadFrom(part); err != nil {
		return nil, damaged("%s: %v", name, err)
	}
	return content.Bytes(), nil
}

// loadStructure loads a part that the library turns into structs, or nothing if the workbook lacks it.
func (a *archive) loadStructure(name string) ([]byte, error) {
	if a.find(name) == nil {
		return nil, nil
	}
	content, err := a.load(name)
	if err != nil {
		return nil, err
	}
	const copies = 4
	attributes := int64(bytes.Count(content, []byte("=")))
	return content, a.hold(copies*int64(len(content)) + bytesPerTag*countTags(content) + bytesPerAttribute*attributes)
}

func countTags(content []byte) int64 {
	return int64(bytes.Count(content, []byte("<")) - bytes.Count(content, []byte("</")))
}

// errStop ends a walk early.
var errStop = errors.New("stop")

// walk visits a part's tokens, and fails unless they are well formed. The root element and what it holds have depth 1.
func (a *archive) walk(ctx context.Context, name string, visit func(token xml.Token, depth int) error) error {
	part, size, err := a.open(name)
	if err != nil {
		return err
	}
	defer part.Close()
	// Parsing XML takes long for each byte, and many sheets may be one part.
	const slowness = 4
	if err := a.allowance.Spend(slowness * int(size)); err != nil {
		return err
	}
	input := &tokenInput{Reader: bufio.NewReader(part)}
	decoder := xml.NewDecoder(input)
	for depth := 0; ctx.Err() == nil; {
		input.left = mostTokenBytes
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return damaged("%s: %v", name, err)
		}
		if _, ok := token.(xml.StartElement); ok {
			depth++
		}
		if depth > mostDepth {
			return damaged("%s nests too deeply", name)
		}
		if err := visit(token, depth); err != nil {
			return err
		}
		if _, ok := token.(xml.EndElement); ok {
			depth--
		}
	}
	return ctx.Err()
}

// tokenInput fails once a token is too long. The XML decoder would hold all of it.
type tokenInput struct {
	*bufio.Reader
	left int
}

func (r *tokenInput) ReadByte() (byte, error) {
	r.left--
	if r.left < 0 {
		return 0, errors.New("a tag or a text is longer than 1 MiB")
	}
	return r.Reader.ReadByte()
}
