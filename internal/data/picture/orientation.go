package picture

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
)

// orientation says how an upright image was stored: mirrored along x, along y, and then transposed.
type orientation struct {
	mirroredX, mirroredY, transposed bool
}

// exifOrientations is indexed by the value of the Exif tag.
var exifOrientations = [...]orientation{
	2: {mirroredX: true}, 3: {mirroredX: true, mirroredY: true}, 4: {mirroredY: true},
	5: {transposed: true}, 6: {mirroredX: true, transposed: true},
	7: {mirroredX: true, mirroredY: true, transposed: true}, 8: {mirroredY: true, transposed: true},
}

// stored returns where the file has a pixel of the upright image.
func (o orientation) stored(x, y int, upright Shape) (int, int) {
	if o.mirroredX {
		x = upright.Width - 1 - x
	}
	if o.mirroredY {
		y = upright.Height - 1 - y
	}
	if o.transposed {
		return y, x
	}
	return x, y
}

// readOrientation takes an image whose Exif data is absent or damaged as upright, as viewers do.
func readOrientation(r *bufio.Reader, format string) orientation {
	switch format {
	case "jpeg":
		return parseExif(jpegExif(r))
	case "png":
		return parseExif(pngExif(r))
	}
	return orientation{}
}

// mostExif is what fits in a JPEG segment. The orientation is near the start.
const mostExif = 1 << 16

func readUpTo(r io.Reader, length int64) []byte {
	content, _ := io.ReadAll(io.LimitReader(r, min(length, mostExif)))
	return content
}

// jpegExif goes through the segments before the first scan: 0xff, a marker, and a length that counts itself.
func jpegExif(r *bufio.Reader) []byte {
	const app1, startOfScan = 0xe1, 0xda
	for skip := 2; ; {
		_, _ = r.Discard(skip)
		head, err := r.Peek(4)
		if err != nil || head[0] != 0xff || head[1] == startOfScan {
			return nil
		}
		switch skip = 2 + int(binary.BigEndian.Uint16(head[2:])); head[1] {
		case 0xff: // a fill byte
			skip = 1
		case app1:
			segment := readUpTo(r, int64(skip))
			if exif, found := bytes.CutPrefix(segment[min(4, len(segment)):], []byte("Exif\x00\x00")); found {
				return exif
			}
			skip -= len(segment)
		}
	}
}

// pngExif goes through the chunks before the pixels: a length, a name, the content and a checksum.
func pngExif(r *bufio.Reader) []byte {
	var head [8]byte
	for skip := len("\x89PNG\r\n\x1a\n"); ; {
		_, _ = r.Discard(skip)
		if _, err := io.ReadFull(r, head[:]); err != nil || string(head[4:]) == "IDAT" {
			return nil
		}
		length := int64(binary.BigEndian.Uint32(head[:]))
		if string(head[4:]) == "eXIf" {
			return readUpTo(r, length)
		}
		skip = int(length) + 4
	}
}

// parseExif looks through the first directory of a TIFF structure, whose entries are a tag, a type, a count and a value.
func parseExif(tiff []byte) orientation {
	const headerBytes, entryBytes, orientationTag = 8, 12, 0x0112
	if len(tiff) < headerBytes {
		return orientation{}
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := tiff[min(int64(order.Uint32(tiff[4:])), int64(len(tiff)-2)):]
	for count, entries := order.Uint16(directory), directory[2:]; count > 0 && len(entries) >= entryBytes; count, entries = count-1, entries[entryBytes:] {
		if value := int(order.Uint16(entries[8:])); order.Uint16(entries) == orientationTag && value < len(exifOrientations) {
			return exifOrientations[value]
		}
	}
	return orientation{}
}
