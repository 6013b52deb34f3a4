package source

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func pngOf(picture image.Image) []byte {
	var out bytes.Buffer
	_ = png.Encode(&out, picture)
	return out.Bytes()
}

func pixelsOf(content []byte) ([]byte, ImageShape, error) {
	h, err := readImageHeader(bytes.NewReader(content), int64(len(content)), imageOptions{})
	if err != nil || h.Height*h.Width > 1<<16 {
		return nil, h.ImageShape, err
	}
	out := make([]byte, h.Height*h.Width*h.Channels)
	return out, h.ImageShape, decodeImage(out, h.ImageShape, content, imageOptions{})
}

func chunk(name string, content []byte) []byte {
	body := append([]byte(name), content...)
	return binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), body...), crc32.ChecksumIEEE(body))
}

const afterPNGHeader = 33

func oriented(value byte) []byte {
	content := pngOf(&image.Gray{Pix: []byte{1, 2, 3, 4, 5, 6}, Stride: 3, Rect: image.Rect(0, 0, 3, 2)})
	exif := []byte{'I', 'I', 42, 0, 8, 0, 0, 0, 1, 0, 0x12, 1, 3, 0, 1, 0, 0, 0, value, 0, 0, 0}
	return slices.Insert(content, afterPNGHeader, chunk("eXIf", exif)...)
}

func TestOrientation(t *testing.T) {
	for value, want := range []string{"2 [1 2 3 4 5 6]", "2 [1 2 3 4 5 6]", "2 [3 2 1 6 5 4]", "2 [6 5 4 3 2 1]", "2 [4 5 6 1 2 3]",
		"3 [1 4 2 5 3 6]", "3 [4 1 5 2 6 3]", "3 [6 3 5 2 4 1]", "3 [3 6 2 5 1 4]", "2 [1 2 3 4 5 6]"} {
		if pixels, shape, err := pixelsOf(oriented(byte(value))); err != nil || fmt.Sprintf("%d %d", shape.Height, pixels) != want {
			t.Errorf("orientation %d: got %v %v %v, want %s", value, shape, pixels, err, want)
		}
	}
}

func TestOrientationWhereverAFormatKeepsIt(t *testing.T) {
	const turned = 6
	early := oriented(turned)
	exifChunk := early[afterPNGHeader:][:12+22]
	late := slices.Delete(slices.Clone(early), afterPNGHeader, afterPNGHeader+len(exifChunk))
	late = slices.Insert(late, len(late)-len(chunk("IEND", nil)), exifChunk...)
	webp, _ := os.ReadFile("testdata/turned.webp")
	for name, c := range map[string]struct {
		content      []byte
		height, then int
	}{"early": {early, 3, 3}, "late": {late, 3, 2}, "WebP": {webp, 8, 16}} {
		for options, want := range map[imageOptions]int{{}: c.height, {Version1: true}: c.then} {
			if h, err := readImageHeader(bytes.NewReader(c.content), int64(len(c.content)), options); err != nil || h.Height != want {
				t.Errorf("%s with %+v: got the height %d, %v, want %d", name, options, h.Height, err, want)
			}
		}
	}
}

// Pillow saved each of these from an 8x16 image, orange on the left and white or transparent on the right.
func TestFilesAsPeopleSaveThem(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.*")
	if len(paths) == 0 {
		t.Fatal("there are no samples")
	}
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		pixels, shape, err := pixelsOf(content)
		want := []byte{255, 128, 0, 255, 255, 255}
		if strings.Contains(path, "grey") {
			want = []byte{151, 255}
		}
		if err != nil || shape != (ImageShape{8, 16, len(want) / 2}) {
			t.Fatalf("%s: %v, %v", path, shape, err)
		}
		corners := slices.Concat(pixels[:shape.Channels], pixels[len(pixels)-shape.Channels:])
		if !slices.EqualFunc(corners, want, func(a, b byte) bool { return max(a, b)-min(a, b) <= 3 }) {
			t.Errorf("%s: the corners are %v, want %v", path, corners, want)
		}
	}
}

func TestShrinkingDoesNotAlias(t *testing.T) {
	stripes := image.NewGray(image.Rect(0, 0, 63, 63))
	for i := range stripes.Pix {
		stripes.SetGray(i%63, i/63, color.Gray{Y: byte(i % 63 % 2 * 200)})
	}
	out := make([]byte, 7*7)
	if err := decodeImage(out, ImageShape{7, 7, 1}, pngOf(stripes), imageOptions{}); err != nil || slices.Min(out) < 95 || slices.Max(out) > 105 {
		t.Errorf("got %v, %v, want about 100 everywhere", out, err)
	}
}

func TestBadImages(t *testing.T) {
	good := oriented(1)
	bomb := slices.Concat(good[:8], chunk("IHDR", []byte{0, 0, 0xc3, 0x50, 0, 0, 0xc3, 0x50, 8, 0, 0, 0, 0}), good[afterPNGHeader:])
	flipped := slices.Clone(good)
	flipped[len(good)-14]++
	for want, content := range map[string][]byte{
		"the file is empty": nil, "a web page": []byte("<!DOCTYPE html>"), "not a PNG, JPEG": []byte("some text"),
		"cut short": good[:len(good)-6], "damaged": flipped, "declares 50000x50000 pixels": bomb,
	} {
		if _, _, err := pixelsOf(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzImage(f *testing.F) {
	f.Add(oriented(6))
	paths, _ := filepath.Glob("testdata/*.*")
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if pixels, _, err := pixelsOf(content); err == nil && pixels != nil {
			if err := decodeImage(make([]byte, 3*2*3), ImageShape{3, 2, 3}, content, imageOptions{}); err != nil {
				t.Errorf("it decodes at its own size, but at another: %v", err)
			}
		}
	})
}
