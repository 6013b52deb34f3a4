package source

import (
	"bytes"
	"io"

	"github.com/bep/imagemeta"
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
func (o orientation) stored(x, y int, upright ImageShape) (int, int) {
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

// exifFormats has the formats that can hold Exif data, by the names that package image gives them.
var exifFormats = map[string]imagemeta.ImageFormat{"jpeg": imagemeta.JPEG, "png": imagemeta.PNG, "webp": imagemeta.WebP}

// readOrientation takes an image whose Exif data is absent or damaged as upright, as viewers do.
func readOrientation(r io.ReadSeeker, format string) (o orientation) {
	container, hasExif := exifFormats[format]
	if !hasExif {
		return o
	}
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: r, ImageFormat: container, Sources: imagemeta.EXIF,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Namespace == "IFD0" && tag.Tag == "Orientation" },
		HandleTag: func(tag imagemeta.TagInfo) error {
			if value, ok := tag.Value.(uint16); ok && int(value) < len(exifOrientations) {
				o = exifOrientations[value]
			}
			return imagemeta.ErrStopWalking
		},
	})
	return o
}

// version1Length returns how much of a file version 1 of the stored encoding searched: none of a WebP file,
// and of a PNG file what comes before the pixels.
func version1Length(file io.ReaderAt, size int64, format string) int64 {
	switch format {
	case "webp":
		return 0
	case "png":
		const mostHead = 1 << 20
		head, _ := io.ReadAll(io.NewSectionReader(file, 0, min(size, mostHead)))
		before, _, _ := bytes.Cut(head, []byte("IDAT"))
		return int64(len(before))
	}
	return size
}
