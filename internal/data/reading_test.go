package data

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/format/npy"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

func lines(count int, line func(i int) string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(line(i) + "\n")
	}
	return text.String()
}

func textOf(text *source.Text) (whole string) {
	if text != nil {
		_ = text.Each(func(piece string) error {
			whole += piece
			return nil
		})
	}
	return whole
}

func pngOf(picture image.Image) []byte {
	var out bytes.Buffer
	_ = png.Encode(&out, picture)
	return out.Bytes()
}

// figure has a dot of ink in the middle of 3x3 transparent pixels.
func figure(ink color.Color) []byte {
	picture := image.NewNRGBA(image.Rect(0, 0, 3, 3))
	picture.Set(1, 1, ink)
	return pngOf(picture)
}

func deepImage(side int, level uint16) []byte {
	picture := image.NewGray16(image.Rect(0, 0, side, side))
	draw.Draw(picture, picture.Bounds(), image.NewUniform(color.Gray16{Y: level}), image.Point{}, draw.Src)
	return pngOf(picture)
}

func archived(t *testing.T, arrays named) job.Source {
	var content strings.Builder
	archive := zip.NewWriter(&content)
	for name, values := range arrays {
		member, _ := archive.Create(name + ".npy")
		_ = npy.Write(member, values)
	}
	_ = archive.Close()
	return written(t, "a.npz", content.String()).Train
}

func expectNear(t *testing.T, name string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) <= 1e-6*math.Abs(want)) {
		t.Errorf("%s: got %v, want %v", name, got, want)
	}
}

func TestLetterCase(t *testing.T) {
	type source func(names []string) job.Data
	for kind, sourceOf := range map[string]source{
		"table": func(names []string) job.Data {
			return written(t, "a.csv", "x,label\n"+lines(len(names), func(i int) string { return "1," + names[i] }))
		},
		"strings": func(names []string) job.Data {
			var content strings.Builder
			archive := zip.NewWriter(&content)
			x, _ := archive.Create("x.npy")
			_ = npy.Write(x, tensor.New(tensor.Float32, tensor.Shape{len(names)}))
			y, _ := archive.Create("y.npy")
			header := fmt.Sprintf("{'descr': '|S4', 'fortran_order': False, 'shape': (%d,)}", len(names))
			_, _ = y.Write(append(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header))), header...))
			for _, name := range names {
				_, _ = y.Write([]byte((name + "\x00\x00\x00")[:4]))
			}
			_ = archive.Close()
			return written(t, "a.npz", content.String())
		},
		"folders": func(names []string) job.Data {
			contents := map[string][]byte{}
			for _, name := range names {
				contents[name+"/1.png"] = whiteDot
			}
			source := directory(t, contents)
			if entries, _ := os.ReadDir(source.Path); len(entries) < len(names) {
				return written(t, "a.csv", "x,label\n1,"+strings.Join(names, "\n1,")) // this file system ignores case
			}
			return job.Data{Train: source, Scale: 1}
		},
	} {
		if got := loadSet(t, sourceOf([]string{"NO", "Yes", "no", "yes"}), classes).Encoding.Column("y").Classes; len(got) != 2 {
			t.Errorf("%s: the answers are %q", kind, got)
		}
		for _, names := range [][]string{{"AA", "Aa", "aa"}, {"AABB", "AaBb", "aabb"}, {"A", "B", "a"}, {"AAA", "Aaa", "B"}} {
			config := sourceOf(names)
			expectError(t, config, classes, "data.match_case")
			config.MatchCase = new(true)
			set := loadSet(t, config, classes)
			expect(t, whole(set.Train).y(), "int32[3]", 0, 1, 2)
			expect(t, openWith(t, set.Encoding, config.Train).y(), "int32[3]", 0, 1, 2)
			config.MatchCase = new(false)
			if got := loadSet(t, config, classes).Encoding.Column("y").Classes; len(got) > 2 {
				t.Errorf("%s: merged, they are %q", kind, got)
			}
		}
	}
	set := loadSet(t, written(t, "a.csv", "gene,label\nAA,0\nAa,1\n"), classes)
	other := written(t, "b.csv", "gene\nAa\naa\nAA\n").Train
	expect(t, openWith(t, set.Encoding, other, "x").x(), "float32[3, 2]", 0, 1, 0, 0, 1, 0)
}

func TestLongNumbersKeepTheirDifferences(t *testing.T) {
	config := written(t, "a.csv", "time,label\n1700000001,0\n1700000003,1\n")
	config.Standardize = &job.Standardize{Axis: -1}
	set := loadSet(t, config, classes)
	expect(t, whole(set.Train).x(), "float32[2, 1]", -1, 1)
	expect(t, openWith(t, set.Encoding, written(t, "b.csv", "time\n1700000005\n").Train, "x").x(), "float32[1, 1]", 3)

	ids := lines(6, func(i int) string { return fmt.Sprintf("9007199254740993%d,12345678901234567%d", i%2, i%3) })
	set = loadSet(t, written(t, "a.csv", "shop,label\n"+ids), classes)
	expect(t, whole(set.Train).x(), "float32[6, 2]", 1, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1)
	expect(t, whole(set.Train).y(), "int32[6]", 0, 1, 2, 0, 1, 2)

	y := tensor.New(tensor.Int64, tensor.Shape{2})
	copy(tensor.View[int64](y.Data), []int64{1 << 60, 1<<60 + 1})
	expectError(t, job.Data{Train: saved(t, named{"x": tensor.New(tensor.Float32, y.Shape), "y": y})}, quantities, "too many digits")
}

func TestAFileIsReadAsWhatItHolds(t *testing.T) {
	numbers := lines(20, func(i int) string { return fmt.Sprintf("%d 0.5 %d -1 %d", i*i, i%7, i%2) })
	birds := lines(20, func(i int) string { return fmt.Sprintf("%d.5,%d,%s", i, i%3, []string{"owl", "wren"}[i%2]) })
	for name, content := range map[string]string{
		"birds.data": birds, "birds": birds, "birds.dat.gz": string(gzipped([]byte(birds))), "birds.txt": "wing,eggs,kind\n" + birds,
		"numbers.txt": numbers, "tabs.txt": "# made up\n" + strings.ReplaceAll(numbers, " ", "\t"),
	} {
		config := written(t, name, content)
		set := loadSet(t, config, classes)
		if rows := len(openWith(t, set.Encoding, config.Train).Rows); set.Encoding.Table == nil || rows != 20 {
			t.Errorf("%s: got %d rows with %+v", name, rows, set.Encoding)
		}
	}
	for _, content := range []string{
		"<html>\n<body>a page to learn from</body>\n</html>\n",
		strings.Repeat("To be, or not to be\n", 20),
		lines(20, func(i int) string { return fmt.Sprintf("%d, and the count goes on", i) }),
		lines(20, func(i int) string { return fmt.Sprintf(`{"a": %d, "b": 2, "c": 3}`, i) }),
	} {
		config := written(t, "a.txt", content)
		training, err := Read(t.Context(), config, Options{})
		if err != nil || textOf(training.found.Train.Text) != content {
			t.Errorf("%.30q is not read as text: %v", content, err)
		}
		expectError(t, written(t, "a.data", content), classes, "not supported")
	}
	config := written(t, "numbers.txt", numbers)
	if !loadSet(t, config, characters).Encoding.Column("y").Text {
		t.Error("a model of characters must get characters")
	}
	expectError(t, written(t, "a.csv", "<html>\n"), classes, "web page")
	expectError(t, written(t, "a.parquet", "PAR1\x15\x00"), classes, "cut short")
}

func TestSixteenBitImagesKeepTheirLevels(t *testing.T) {
	source := directory(t, map[string][]byte{"a/1.png": deepImage(2, 100), "b/1.png": deepImage(2, 101), "b/2.png": whiteDot})
	set := loadSet(t, job.Data{Train: source, Scale: 1, Resize: []int{1, 1}}, classes)
	expect(t, whole(set.Train).x(), "float32[3, 1, 1, 1]", float64(float32(100)/65535), float64(float32(101)/65535), 1)
}

func TestFiguresOnATransparentGroundStayVisible(t *testing.T) {
	palette := image.NewPaletted(image.Rect(0, 0, 3, 3), color.Palette{color.NRGBA{R: 255, G: 255, B: 255}, color.White})
	palette.SetColorIndex(1, 1, 1)
	deep := image.NewNRGBA64(palette.Bounds())
	deep.Set(1, 1, color.White)
	both := image.NewNRGBA(palette.Bounds())
	both.Set(1, 1, color.White)
	both.Set(2, 2, color.Black)
	for name, content := range map[string][]byte{
		"white": figure(color.White), "black": figure(color.Black), "grey": figure(color.Gray{Y: 128}),
		"near white": figure(color.Gray{Y: 245}), "half white": figure(color.NRGBA{R: 255, G: 255, B: 255, A: 128}),
		"palette": pngOf(palette), "16 bits": pngOf(deep), "both": pngOf(both),
	} {
		source := directory(t, map[string][]byte{"a/1.png": content, "b/1.png": figure(color.Black)})
		x := whole(loadSet(t, job.Data{Train: source, Scale: 1, Channels: 1}, classes).Train).x()
		if ground := x.At(0); math.Abs(x.At(4)-ground) < 0.45 || (name == "both" && math.Abs(x.At(8)-ground) < 0.45) {
			t.Errorf("%s: got %v", name, x.Float64s()[:9])
		}
	}
}

func TestImagesOfOtherFormatsAreNotDropped(t *testing.T) {
	contents := map[string][]byte{"a/1.png": whiteDot, "a/1.tif": nil, "b/1.png": whiteDot}
	loadSet(t, job.Data{Train: directory(t, contents), Scale: 1}, classes)
	contents["b/2.HEIC"] = nil
	expectError(t, job.Data{Train: directory(t, contents)}, classes, "2.HEIC: images of this format cannot be read")
}

// splitFolders has one image of each class for training, two for validation and three for testing.
func splitFolders(t *testing.T, folders ...string) job.Data {
	contents := map[string][]byte{}
	for split, folder := range folders {
		for i := range split + 1 {
			if folder != "" {
				contents[fmt.Sprintf("%s/cat/%d.png", folder, i)] = whiteDot
				contents[fmt.Sprintf("%s/dog/%d.png", folder, i)] = whiteDot
			}
		}
	}
	return job.Data{Train: directory(t, contents), Scale: 1}
}

func expectSplits(t *testing.T, config job.Data, train, validation, test int) *Set {
	t.Helper()
	options := Options{Needs: classes, EarlyStopping: true}
	set, err := Load(t.Context(), config, options)
	if err != nil {
		t.Fatal(err)
	}
	resumed, err := set.Encoding.Load(t.Context(), config, options)
	if err != nil {
		t.Fatal(err)
	}
	rows := func(s *Split) int {
		if s == nil {
			return 0
		}
		return s.Rows()
	}
	for _, s := range []*Set{set, resumed} {
		if got := []int{rows(s.Train), rows(s.Validation), rows(s.Test)}; !slices.Equal(got, []int{train, validation, test}) {
			t.Errorf("the splits have %v rows, want %d, %d and %d", got, train, validation, test)
		}
	}
	for name, want := range map[string]int{"train": train, "val": validation, "": test} {
		split, err := set.Encoding.Open(t.Context(), config.Train, config, Options{Split: name})
		if want > 0 && rows(split) != want {
			t.Errorf("split %q has %d rows, want %d: %v", name, rows(split), want, err)
		}
	}
	return set
}

func TestFoldersOfSplits(t *testing.T) {
	for _, folders := range [][]string{
		{"train", "val", "test"}, {"training_set", "validation_set", "test_set"}, {"TrainData", "dev", "Test Images"},
		{"train2017", "val2017", "test2017"}, {"seg_train/seg_train", "valid", "seg_test/seg_test"},
	} {
		if got := expectSplits(t, splitFolders(t, folders...), 2, 4, 6).Encoding.Column("y").Classes; !slices.Equal(got, []string{"cat", "dog"}) {
			t.Errorf("%q: the classes are %q", folders, got)
		}
	}
	expectSplits(t, splitFolders(t, "training_set", "", "test_set"), 2, 0, 6)
	expectSplits(t, splitFolders(t, "trainset", "valset"), 2, 0, 4)
	expectError(t, splitFolders(t, "lernen", "pruefen"), classes, "either could be the classes")
	expectError(t, splitFolders(t, "train_a", "train_b", "test"), classes, `both "train_a" and "train_b"`)
	unlabelled := directory(t, map[string][]byte{"training_set/1.png": whiteDot, "test_set/1.png": whiteDot})
	expectError(t, job.Data{Train: unlabelled}, classes, "are splits, not classes")
	vehicles := directory(t, map[string][]byte{"freight_train/old/1.png": whiteDot, "car/1.png": whiteDot, "test_tube/1.png": whiteDot})
	if got := loadSet(t, job.Data{Train: vehicles, Scale: 1}, classes).Encoding.Column("y").Classes; len(got) != 3 {
		t.Errorf("the classes are %q", got)
	}
}

func TestArraysOfSplits(t *testing.T) {
	arrays := named{}
	for i, suffix := range []string{"train", "val", "test"} {
		arrays["X_"+suffix] = tensor.New(tensor.Float32, tensor.Shape{i + 1, 2})
		arrays["y_"+suffix] = tensor.New(tensor.Int32, tensor.Shape{i + 1})
	}
	for _, source := range []job.Source{archived(t, arrays), saved(t, arrays)} {
		expectSplits(t, job.Data{Train: source, Scale: 1}, 1, 2, 3)
	}
}

func TestPredictionTakesEveryImageOfAFolder(t *testing.T) {
	set := loadSet(t, splitFolders(t, "train"), classes)
	source := directory(t, map[string][]byte{"1.png": whiteDot, "more/2.png": whiteDot})
	if rows := openWith(t, set.Encoding, source, "x").Rows; len(rows) != 2 {
		t.Errorf("got the rows %v", rows)
	}
}

func TestImagesMeetAModelInItsOwnRange(t *testing.T) {
	const side, dark, light = 8, 51, 255
	images := func(dtype tensor.DType, white, offset float64) job.Source {
		x := tensor.New(dtype, tensor.Shape{2, side, side, 1})
		for i := range x.Shape.Size() {
			x.Set(i, []float64{dark, light}[i/side/side]*white/255+offset)
		}
		x.Set(1, offset)
		return archived(t, named{"x": x, "y": tensorOf(tensor.Int32, tensor.Shape{2}, 0, 1)})
	}
	sources := map[string]job.Source{
		"folder": directory(t, map[string][]byte{
			"0/1.png": plainImage(side, side, color.Gray{Y: dark}), "1/1.png": plainImage(side, side, color.Gray{Y: light}),
		}),
		"deep folder": directory(t, map[string][]byte{"0/1.png": deepImage(side, dark*257), "1/1.png": deepImage(side, light*257)}),
		"bytes":       images(tensor.Uint8, 255, 0),
		"words":       images(tensor.Uint16, 65535, 0),
		"to 255":      images(tensor.Float32, 255, 0),
		"to 1":        images(tensor.Float32, 1, 0),
		"around 0":    images(tensor.Float32, 2, -1),
	}
	for trained, right := range map[string][]string{
		"folder":      {"deep folder", "bytes", "to 1"},
		"deep folder": {"folder", "bytes", "to 1"},
		"bytes":       {"folder", "deep folder", "to 255"},
		"words":       {"deep folder"},
		"to 255":      {"folder", "deep folder", "bytes"},
		"to 1":        {"folder", "deep folder", "bytes"},
		"around 0":    {},
	} {
		set := loadSet(t, job.Data{Train: sources[trained], Scale: 1}, classes)
		for name, source := range sources {
			split, err := set.Encoding.Open(t.Context(), source, job.Data{}, Options{})
			switch pair := trained + " meets " + name; {
			case name == trained || slices.Contains(right, name):
				if err != nil {
					t.Fatalf("%s: %v", pair, err)
				}
				expectNear(t, pair, whole(split).x().At(0), whole(set.Train).x().At(0))
			case trained == "around 0" && name == "to 1": // these could be bright images of that range
			case trained == "words" && name == "to 255": // and these dark ones
			case err == nil || !strings.Contains(err.Error(), "those of the training rows were from"):
				t.Errorf("%s: got %v, want a refusal", pair, err)
			}
		}
	}
}

func TestANewTableIsReadInItsOwnDialect(t *testing.T) {
	config := written(t, "a.csv", "a;b;label\n1.200,5;0,5;x\n3;7;y\n")
	config.Table = job.Table{Separator: ";", Decimal: ",", Header: new(true)}
	e := loadSet(t, config, classes).Encoding
	open := func(content string, stated Dialect) (*Split, error) {
		return e.OpenInputs(t.Context(), written(t, "b.csv", content).Train, onlyX, config, Options{Dialect: stated})
	}
	for content, want := range map[string][]float64{
		"b;a\n2;1.500\n":      {1500, 2},
		"a,b\n1.500,0.25\n":   {1.5, 0.25},
		"a,b\n1.500,2\n":      {1.5, 2},
		"a;b\n1.500;0.25\n":   {1.5, 0.25},
		"1,5;2,5\n":           {1.5, 2.5},
		"1.5,2.5,x\n":         {1.5, 2.5},
		"a\tb\n1.500\t0,25\n": {1500, 0.25},
	} {
		split, err := open(content, Dialect{})
		if err != nil {
			t.Fatalf("%q: %v", content, err)
		}
		expect(t, whole(split).x(), "float32[1, 2]", want...)
	}
	const doubtful = "a\tb\n1.500\t2\n"
	if _, err := open(doubtful, Dialect{}); err == nil || !strings.Contains(err.Error(), "data.decimal") {
		t.Errorf("got %v", err)
	}
	split, err := open(doubtful, Dialect{Decimal: ","})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, whole(split).x(), "float32[1, 2]", 1500, 2)
}

// Each checksum is what the first release gave for the files, with the encoding that it stored.
func TestARunOfVersion1ReadsItsOwnFilesAsItDid(t *testing.T) {
	var stored map[string]json.RawMessage
	text, err := os.ReadFile("testdata/version1.json")
	if err := cmp.Or(err, json.Unmarshal(text, &stored)); err != nil {
		t.Fatal(err)
	}
	for name, c := range version1Cases(t) {
		e, err := ParseEncoding(stored[name])
		if err != nil {
			t.Fatal(err)
		}
		rewritten, _ := e.JSON()
		e, _ = ParseEncoding(rewritten)
		set, err := e.Load(t.Context(), c.config, Options{})
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if got, _ := set.Train.Fingerprint(); !strings.HasSuffix(got, c.checksum) || set.Test != nil {
			t.Errorf("%s: got %s and the test split %v, want %s", name, got, set.Test, c.checksum)
		}
		if _, err := e.Open(t.Context(), c.config.Train, c.config, Options{}); err != nil {
			t.Errorf("%s, as new rows: %v", name, err)
		}
		if name == "windows-1252" {
			expectRefusal(t, e, version1Cases(t)[name].config.Train, "data.encoding")
		}
	}
}

func TestAModelOfVersion1ShowsItsRangeByItsPreparation(t *testing.T) {
	const rows = `{"version": 1, "x": {"dtype": "float32", "shape": [1, 1, 1]}, "y": {"dtype": "int32", "shape": []}, "labels": "class_numbers", `
	folder := directory(t, map[string][]byte{"1.png": whiteDot})
	for preparation, want := range map[string]float64{
		`"scale": 1}`:          1,
		`"scale": 0.00390625}`: 255.0 / 256,
		`"scale": 1, "standardize": {"axis": 3, "mean": [127], "std": [64]}}`:   2,
		`"scale": 1, "standardize": {"axis": 3, "mean": [0.5], "std": [0.25]}}`: 2,
	} {
		e, err := ParseEncoding([]byte(rows + preparation))
		if err != nil {
			t.Fatal(err)
		}
		expectNear(t, preparation, openWith(t, e, folder, "x").x().At(0), want)
	}
}

type version1Case struct {
	config   job.Data
	checksum string
}

func version1Cases(t *testing.T) map[string]version1Case {
	rows := lines(12, func(i int) string { return fmt.Sprintf("k%d,0.%d,%d", i%2, i, i%3) })
	table := func(content string) job.Data { return written(t, "a.csv", content) }
	images := func(first, second []byte) job.Data {
		return job.Data{Train: directory(t, map[string][]byte{"a/1.png": first, "a/2.tif": nil, "b/1.png": second}), Scale: 1}
	}
	x, y := tensorOf(tensor.Float32, tensor.Shape{2, 1}, 1, 2), tensorOf(tensor.Int32, tensor.Shape{2}, 0, 1)
	return map[string]version1Case{
		"windows-1252": {table("caf\xe9,label\n\xe4,0\n\x81,1\n"), "5ce5419a"},
		"utf-16":       {table("a\x00,\x00b\x00\n\x001\x00,\x000\x00\n\x002\x00,\x001\x00\n\x00"), "abf701e6"},
		"case":         {table("gene,label\nAA,BB\nAa,Bb\nc,d\n"), "d75b5a3b"},
		"footer":       {table("kind,a,label\n" + rows + "#3,1\naverage,0.9,1\n"), "c9d3abdf"},
		"years":        {table("2019,2020,2021\n" + lines(9, func(i int) string { return fmt.Sprintf("0.%d,0.5,%d", i, i%2) })), "04d54deb"},
		"quotes":       {table("kind,a,label\n" + rows + "\",1,1\n" + rows + "\",2,0\n5\" disk,\"3\" ,1\n"), "b435a709"},
		"row names":    {table("a,label\n0.25,7,0\n0.5,8,1\n"), "660bce5c"},
		"joined":       {table("0,1,2,3,4,5\n0,1,2,3,4,5\n1,1,1,1,1,0\n2,2,2,2,2,1\n"), "73178292"},
		"times":        {table("time,label\n1700000001,0\n1700000003,1\n"), "7cadc324"},
		"transparent":  {images(figure(color.White), figure(color.NRGBA{R: 200, A: 100})), "bfd19b24"},
		"16 bits":      {images(deepImage(2, 100), deepImage(3, 40000)), "8871a9b3"},
		"splits":       {splitFolders(t, "training_set", "test_set"), "1926ea1f"},
		"x_val":        {job.Data{Train: archived(t, named{"x": x, "y": y, "x_val": x, "y_val": y}), Scale: 1}, "c01215b2"},
	}
}
