package npy

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	magic          = "\x93NUMPY"
	maxHeaderBytes = 1 << 20
	maxTextWidth   = 1 << 16
)

var dtypeCodes = map[tensor.DType]string{
	tensor.Float16: "f2", tensor.Float32: "f4", tensor.Float64: "f8", tensor.Bool: "b1",
	tensor.Int8: "i1", tensor.Int16: "i2", tensor.Int32: "i4", tensor.Int64: "i8",
	tensor.Uint8: "u1", tensor.Uint16: "u2", tensor.Uint32: "u4", tensor.Uint64: "u8",
}

// header describes the bytes that follow it.
type header struct {
	shape              tensor.Shape
	fortran, bigEndian bool
	// An element is one dtype, or for text as many characters as textWidth, each of that dtype.
	dtype     tensor.DType
	textWidth int
}

// The header is a Python dictionary with these three keys, in any order.
var (
	descrKey   = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)([^'"]*)['"]|\[)`)
	fortranKey = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeKey   = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\d\s,L]*)\)`)

	errPickle = errors.New("it holds pickled Python objects, which could run any code if they were loaded; " +
		"convert the array with .astype(float) or .astype(str), and save it with numpy.savez")
	errHeader = errors.New("its header is damaged")
)

func readHeader(r io.Reader) (header, error) {
	start := make([]byte, len(magic)+2)
	n, err := io.ReadFull(r, start)
	if !bytes.HasPrefix(start, []byte(magic)) {
		if err == nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			rest, _ := io.ReadAll(io.LimitReader(r, 64))
			err = diagnose(append(start[:n], rest...))
		}
	}
	if err != nil {
		return header{}, err
	}
	length := make([]byte, 4)
	switch version := start[len(magic)]; version {
	case 1:
		_, err = io.ReadFull(r, length[:2])
	case 2, 3:
		_, err = io.ReadFull(r, length)
	default:
		err = fmt.Errorf("it has version %d of the npy format, and versions 1 to 3 are supported", version)
	}
	if err != nil || binary.LittleEndian.Uint32(length) > maxHeaderBytes {
		return header{}, cmp.Or(err, errHeader)
	}
	text := make([]byte, binary.LittleEndian.Uint32(length))
	if _, err := io.ReadFull(r, text); err != nil {
		return header{}, err
	}
	return parseHeader(string(text))
}

func diagnose(head []byte) error {
	if len(head) > 1 && head[0] == 0x80 && head[1] >= 2 && head[1] <= 5 {
		return errPickle
	}
	return cmp.Or(files.Diagnose(head), errors.New("this is not a NumPy file"))
}

func parseHeader(text string) (h header, err error) {
	descr, fortran, shape := descrKey.FindStringSubmatch(text), fortranKey.FindStringSubmatch(text), shapeKey.FindStringSubmatch(text)
	if descr == nil || fortran == nil || shape == nil {
		return h, errHeader
	}
	h.fortran, h.bigEndian = fortran[1] == "True", descr[1] == ">"
	for dim := range strings.FieldsFuncSeq(shape[1], func(r rune) bool { return r < '0' || r > '9' }) {
		length, err := strconv.Atoi(dim)
		if err != nil {
			return h, errHeader
		}
		h.shape = append(h.shape, length)
	}
	if err := h.shape.Check(); err != nil {
		return h, err
	}
	code := descr[2]
	for dtype, known := range dtypeCodes {
		if code == known {
			h.dtype = dtype
			return h, nil
		}
	}
	if code == "" {
		return h, errors.New("it is a structured array; convert it with numpy.lib.recfunctions.structured_to_unstructured")
	}
	h.dtype = map[byte]tensor.DType{'U': tensor.Uint32, 'S': tensor.Uint8}[code[0]]
	switch h.textWidth, err = strconv.Atoi(code[1:]); {
	case code[0] == 'O':
		return h, errPickle
	case h.dtype == 0 || err != nil || h.textWidth < 1 || h.textWidth > maxTextWidth:
		return h, fmt.Errorf("its dtype %.20q is not supported; convert it with .astype(numpy.float32)", code)
	}
	return h, nil
}
