package data

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trainhost/trainhost/devices/cluster"
	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// onRanks calls do on each rank, as a run does while it loads, and returns their errors.
func onRanks(t *testing.T, size int, do func(ranks *share.Group) error) []error {
	errs := make([]error, size)
	var all sync.WaitGroup
	for rank, group := range cluster.InProcess(size, time.Minute) {
		all.Go(func() {
			ranks := share.NewGroup(t.Context(), group)
			defer ranks.Scratch().Close()
			errs[rank] = ranks.Together(t.Context(), func() error { return do(ranks) })
			if errs[rank] != nil {
				group.Fail(errs[rank])
			}
			_, _ = group.Close()
		})
	}
	all.Wait()
	return errs
}

func evenShare(rank, size int) Share {
	before := func(rank, rows int) int { return rank*(rows/size) + min(rank, rows%size) }
	return Share{Rank: rank, Rows: func(rank, rows int) (begin, end int) { return before(rank, rows), before(rank+1, rows) }}
}

// dividedSource is a job's data, of which ranks divide a part.
type dividedSource struct {
	job.Data
	Options
	// outputs is the width of y's output, if the labels are to be matched with that.
	outputs int
}

// loaded is all that a process makes of a source.
type loaded struct {
	set *Set
	// summary has the encoding, the notices, and each split's fingerprint and signatures.
	summary string
	batches []Batch
	// unforeseen counts the batches that Peek did not show, which only the first of an epoch may be.
	unforeseen, epochs int
}

// load takes some batches of each split, from within one epoch into the next.
func (s dividedSource) load(ctx context.Context, stored *Encoding, ranks *share.Group) (l loaded, err error) {
	s.Ranks, s.Scale = ranks, cmp.Or(s.Scale, 1)
	s.Inform = func(format string, args ...any) { l.summary += fmt.Sprintf(format+"\n", args...) }
	if stored != nil {
		l.set, err = stored.Load(ctx, s.Data, s.Options)
	} else {
		l.set, err = Load(ctx, s.Data, s.Options)
	}
	if err == nil && s.outputs > 0 {
		err = l.set.MatchOutputs(map[string]int{"y": s.outputs}, s.Options)
	}
	if err != nil {
		return l, err
	}
	encoding, err := l.set.Encoding.JSON()
	l.summary += string(encoding)
	for _, split := range []*Split{l.set.Train, l.set.Validation, l.set.Test} {
		if split == nil || err != nil {
			continue
		}
		plan := Plan{BatchSize: 7, Share: evenShare(ranks.Rank(), ranks.Size())}
		if split == l.set.Train {
			plan.Shuffle, plan.EvenEnd, plan.Seed, plan.Augment = true, true, 3, s.Augment
		}
		err = l.addSplit(split, plan)
	}
	return l, err
}

func (l *loaded) addSplit(split *Split, plan Plan) error {
	fingerprint, err := split.Fingerprint()
	if err != nil {
		return err
	}
	identity, err := split.Identity()
	if err != nil {
		return err
	}
	l.summary += fmt.Sprintln(fingerprint, identity, split.Signatures(plan))
	const mostBatches = 24
	stream := split.Stream(plan, int64(max(plan.Batches(split.Rows())-mostBatches/2, 1)))
	defer stream.Close()
	l.epochs += mostBatches/plan.Batches(split.Rows()) + 1
	for range mostBatches {
		batch, err := stream.Next()
		if err != nil {
			return err
		}
		kept := Batch{Rows: slices.Clone(batch.Rows), First: batch.First}
		for _, c := range batch.Columns {
			c.Values = c.Values.Clone()
			if c.Mask != nil {
				c.Mask = c.Mask.Clone()
			}
			kept.Columns = append(kept.Columns, c)
		}
		l.batches = append(l.batches, kept)
		if stream.Peek() == nil {
			l.unforeseen++
		}
	}
	return nil
}

// differsFrom compares a rank's results with its share of a single process's.
func (l loaded) differsFrom(alone loaded, own Share) error {
	if l.summary != alone.summary {
		return fmt.Errorf("rank %d has\n%s\nand a single process\n%s", own.Rank, l.summary, alone.summary)
	}
	if l.unforeseen > l.epochs {
		return fmt.Errorf("rank %d could not peek at %d batches, in %d epochs", own.Rank, l.unforeseen, l.epochs)
	}
	for i, want := range alone.batches {
		got := l.batches[i]
		begin, end := own.Rows(own.Rank, len(want.Rows))
		isSame := func(got, want BatchColumn) bool {
			hasMask := want.Mask == nil || bytes.Equal(got.Mask.Data, want.Mask.Rows(begin, end).Data)
			return hasMask && bytes.Equal(got.Values.Data, want.Values.Rows(begin, end).Data)
		}
		if !slices.Equal(got.Rows, want.Rows) || got.First != begin || !slices.EqualFunc(got.Columns, want.Columns, isSame) {
			return fmt.Errorf("rank %d does not have its share of batch %d", own.Rank, i)
		}
	}
	return nil
}

// valueBytes returns the memory of a split's ids, or of its columns that have several values a row.
func valueBytes(s *Split) (bytes int) {
	if s.tokens != nil {
		return s.tokens.bytes() - s.Rows()*bytesPerTokenRow
	}
	for _, c := range s.columns {
		if c.width > 1 {
			bytes += len(c.stored.Data) + len(c.divided.Own())
		}
	}
	return bytes
}

func noisy(dtype tensor.DType, high float64, shape ...int) *tensor.Tensor {
	random := rand.New(rand.NewPCG(1, uint64(len(shape))))
	t := tensor.New(dtype, shape)
	for i := range t.Shape.Size() {
		if value := random.Float64() * high; dtype.IsFloat() {
			t.Set(i, value)
		} else {
			t.Set(i, math.Floor(value))
		}
	}
	return t
}

func noisyImage(seed, side int) []byte {
	picture := image.NewGray(image.Rect(0, 0, side, side))
	for i := range picture.Pix {
		picture.Pix[i] = byte(seed * (i + 3))
	}
	return pngOf(picture)
}

func imageFolder(count int) map[string][]byte {
	files := map[string][]byte{}
	for i := range count {
		files[fmt.Sprintf("%c/%02d.png", 'a'+i%2, i)] = noisyImage(i, 4+i%3)
	}
	return files
}

func idxOf(t *tensor.Tensor, code byte) []byte {
	file := []byte{0, 0, code, byte(len(t.Shape))}
	for _, dim := range t.Shape {
		file = binary.BigEndian.AppendUint32(file, uint32(dim))
	}
	return append(file, t.Data...)
}

// sparseRows supplies rows of which it writes only one value.
type sparseRows int

func (s sparseRows) Shape() (rows int, x, y []int) { return int(s), []int{5}, nil }

func (sparseRows) ReadRow(_ context.Context, row int, x, y []float32) error {
	x[row%5], y[0] = float32(row), float32(row%3)
	return nil
}

// mixedTable has numbers in several forms, gaps, categories, dates, and texts that all differ.
func mixedTable(rows int) string {
	return "a,b,kind,day,note,y\n" + lines(rows, func(i int) string {
		b, y := fmt.Sprint(float64(i*i%1009)/8-30), fmt.Sprint(i%3)
		switch i % 97 {
		case 5:
			b = ""
		case 6:
			b = "NA"
		case 7:
			y = ""
		}
		return fmt.Sprintf("%d,%s,k%d,2020-%02d-%02d,n%d,%s", i*7919%10007, b, i%5, 1+i%12, 1+i%28, i, y)
	})
}

func sentence(i int) string {
	return fmt.Sprintf("row %d%s", i, strings.Repeat(" and so on", 1+i*i%11))
}

func dividedSources(t *testing.T) map[string]dividedSource {
	standardize := &job.Standardize{Axis: -1}
	labels := noisy(tensor.Int64, 3, 200)
	from := func(source job.Source, needs []Need, change func(*dividedSource)) dividedSource {
		s := dividedSource{Data: job.Data{Train: source}, Options: Options{Needs: needs}}
		change(&s)
		return s
	}
	holdOut := func(s *dividedSource) { s.ValidationSplit = 0.2 }
	fitAll := func(s *dividedSource) { s.ValidationSplit, s.Standardize = 0.2, standardize }
	asItIs := func(*dividedSource) {}
	tokens := func(j *textJob, sampleBy string) dividedSource {
		j.ValidationSplit, j.TextRows.SampleBy, j.Shuffle = 0.2, sampleBy, true
		return dividedSource{Data: j.Data, Options: j.Options}
	}
	fromOne := noisy(tensor.Int64, 3, 200, 6)
	for i := range fromOne.Shape.Size() {
		fromOne.Set(i, fromOne.At(i)+1)
	}
	photos := imageFolder(40)
	photos["t.csv"] = []byte("photo,mask\n" + lines(40, func(i int) string { return fmt.Sprintf("%c/%02d.png,a/00.png", 'a'+i%2, i) }))
	prose := lines(2500, sentence)
	sources := map[string]dividedSource{
		"npz": from(archived(t, named{"x": noisy(tensor.Uint8, 256, 200, 8, 8, 3), "y": labels}), classes, func(s *dividedSource) {
			s.ValidationSplit, s.Standardize, s.Resize = 0.2, standardize, []int{6, 6}
			s.Augment = job.Augment{Flip: "both", CropPadding: 1}
		}),
		"npz of several blocks": from(archived(t, named{"x": noisy(tensor.Float64, 9, 200, 701), "y": labels}), classes, fitAll),
		"npz with three splits": from(archived(t, named{
			"x_train": noisy(tensor.Float32, 9, 200, 5), "y_train": labels, "x_val": noisy(tensor.Float32, 5, 2, 5), "y_val": labels.Rows(0, 2),
			"x_test": noisy(tensor.Float32, 7, 30, 5), "y_test": labels.Rows(0, 30),
		}), classes, func(s *dividedSource) {
			s.EarlyStopping, s.Standardize = true, &job.Standardize{Axis: -1, Robust: true}
		}),
		"rows that repeat": from(archived(t, named{"x": noisy(tensor.Int16, 4, 200, 3), "y": labels}), classes, holdOut),
		"sequences whose labels count from 1": from(archived(t, named{"x": noisy(tensor.Int64, 50, 200, 6), "y": fromOne}), characters,
			func(s *dividedSource) { s.outputs, s.ValidationSplit = 3, 0.2 }),
		"several quantities and weights": from(saved(t, named{
			"x": noisy(tensor.Float16, 9, 200, 5), "y": noisy(tensor.Float64, 900, 200, 3), "w": noisy(tensor.Float32, 1, 200, 3),
		}), append(needsOf(false, false), weight("w")), func(s *dividedSource) { s.StandardizeLabels, s.ValidationSplit = true, 0.2 }),
		"several binary labels": from(saved(t, named{"x": noisy(tensor.Float32, 9, 200, 5), "y": noisy(tensor.Bool, 2, 200, 4)}),
			[]Need{input("x"), {Name: "y", Target: true, Unit: true}}, holdOut),
		"idx": from(directory(t, map[string][]byte{
			"train-images-idx3-ubyte.gz": gzipped(idxOf(noisy(tensor.Int16, 100, 200, 3, 3), 0x0b)),
			"train-labels-idx1-ubyte":    idxOf(noisy(tensor.Uint8, 3, 200), 0x08),
		}), classes, fitAll),
		"image folder": from(directory(t, imageFolder(60)), classes, fitAll),
		"images in a table": from(job.Source{Path: filepath.Join(directory(t, photos).Path, "t.csv")},
			[]Need{input("photo"), {Name: "mask", Target: true, Unit: true}}, asItIs),
		"random bytes": from(job.Source{Name: "random:3x5:4"}, classes, asItIs),
		"random ids":   from(job.Source{Name: "random:7:40"}, characters, asItIs),
		"supplied": from(job.Source{Name: "supplied:a"}, classes,
			func(s *dividedSource) { s.Supplied, s.ValidationSplit = map[string]Supplier{"a": sparseRows(200)}, 0.2 }),
		"table": from(written(t, "a.csv", mixedTable(9000)).Train, classes,
			func(s *dividedSource) {
				s.ValidationSplit, s.Standardize, s.Table.DropColumns = 0.2, standardize, []string{"note"}
			}),
		"table with several labels": from(written(t, "a.csv", mixedTable(300)).Train, quantities, func(s *dividedSource) {
			s.StandardizeLabels, s.Table.Label, s.Table.DropColumns = true, []string{"a", "y"}, []string{"note"}
		}),
		"text": from(written(t, "a.txt.gz", string(gzipped([]byte(strings.ReplaceAll(prose, "o", "o\u0308"))))).Train, characters,
			func(s *dividedSource) { s.ValidationSplit, s.Window, s.Stride = 0.1, 50, 33 }),
		"text of many characters": from(written(t, "a.txt", lines(20000, func(i int) string { return string(rune(0x4e00 + i*i%601)) })).Train,
			characters, func(s *dividedSource) { s.Window = 300 }),
		"chats": tokens(causalJob(t, "a.jsonl", lines(150, func(i int) string {
			return chatOf("user", sentence(i), "assistant", sentence(i+1), "user", "why?", "assistant", "so")
		})), ""),
		"labelled texts": tokens(classifierJob(t, "a.csv", "text,label\n"+lines(300, func(i int) string {
			return fmt.Sprintf("%s,%s", sentence(i), []string{"good", "bad", "good", ""}[i%4])
		})), ""),
		"document":   tokens(causalJob(t, "a.txt", prose), ""),
		"lines":      tokens(causalJob(t, "a.txt", lines(200, sentence)), job.ByLine),
		"paragraphs": tokens(causalJob(t, "a.txt", strings.ReplaceAll(prose, "7 and so on\n", "7\n \n")), "paragraph"),
	}
	if !tooltest.Thorough() {
		for _, slow := range []string{"document", "paragraphs", "text of many characters", "npz of several blocks"} {
			delete(sources, slow)
		}
	}
	for name, config := range salesInEachFormat(t) {
		sources["table in "+name] = from(config.Train, classes, fitAll)
	}
	for _, name := range []string{"fortran", "big-endian", "bool"} {
		sources[name] = from(numpyFile(name+".npz").Train, classes, asItIs)
	}
	return sources
}

// Two ranks fit the encoding. Three take the stored one, as when a run is resumed on another number.
func TestRanksHoldAShareAndGetTheBatchesOfOneProcess(t *testing.T) {
	for name, source := range dividedSources(t) {
		t.Run(name, func(t *testing.T) {
			var stored *Encoding
			for _, size := range []int{2, 3} {
				alone, err := source.load(t.Context(), stored, nil)
				if err != nil {
					t.Fatal(err)
				}
				all := valueBytes(alone.set.Train)
				most := all/size + max(all/10, all/alone.set.Train.Rows())
				errs := onRanks(t, size, func(ranks *share.Group) error {
					own, err := source.load(t.Context(), stored, ranks)
					if err != nil {
						return err
					}
					if held := valueBytes(own.set.Train); held > most {
						return fmt.Errorf("rank %d of %d holds %d of %d bytes", ranks.Rank(), size, held, all)
					}
					return own.differsFrom(alone, evenShare(ranks.Rank(), size))
				})
				if err := errors.Join(errs...); err != nil {
					t.Fatal(err)
				}
				stored = alone.set.Encoding
			}
		})
	}
}

func TestRanksSurveyAsOneProcessDoes(t *testing.T) {
	sources := dividedSources(t)
	for _, name := range []string{"npz", "several quantities and weights", "several binary labels", "table with several labels", "text"} {
		survey := func(ranks *share.Group) (string, error) {
			training, err := Read(t.Context(), sources[name].Data, Options{Ranks: ranks, Needs: sources[name].Needs[:2]})
			if err != nil {
				return "", err
			}
			found, err := training.Survey(sources[name].Data, Inheritance{})
			return fmt.Sprint(found), err
		}
		want, err := survey(nil)
		errs := onRanks(t, 3, func(ranks *share.Group) error {
			got, err := survey(ranks)
			if err == nil && got != want {
				err = fmt.Errorf("got %s, want %s", got, want)
			}
			return err
		})
		if err := errors.Join(append(errs, err)...); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestABadRowGivesAllRanksTheErrorOfOneProcess(t *testing.T) {
	x, y := noisy(tensor.Float32, 1, 20, 4), noisy(tensor.Int32, 3, 20)
	gaps := x.Clone()
	gaps.Set(4*11+2, math.NaN()) // on the last of three ranks, before one on the first
	gaps.Set(4*12, math.Inf(1))
	fromOne, unknown := tensorOf(tensor.Int32, tensor.Shape{3, 2}, 1, 2, 2, 1, 1, 1), tensorOf(tensor.Int32, tensor.Shape{3, 2}, 1, 2, 2, 7, 8, 1)
	images := imageFolder(12)
	for _, name := range []string{"a/02.png", "a/04.png", "b/01.png"} {
		images[name] = images[name][:len(images[name])-20]
	}
	chats := causalJob(t, "a.jsonl", lines(9, func(i int) string {
		if i == 5 || i == 6 {
			return `{"messages": [{"content": "a"}]}`
		}
		return chatOf("user", "a", "assistant", sentence(i))
	}))
	document := causalJob(t, "a.txt", "plain words, and then ~")
	document.Tokens.Vocabulary = 40
	prose := lines(2500, sentence)
	on := func(source job.Source, needs []Need) dividedSource {
		return dividedSource{Data: job.Data{Train: source}, Options: Options{Needs: needs}}
	}
	labelled := on(archived(t, named{"x_train": fromOne, "y_train": fromOne, "x_test": fromOne, "y_test": unknown}), characters)
	labelled.outputs = 2
	text := on(written(t, "a.txt", prose).Train, characters)
	text.Test = written(t, "b.txt", prose+"Z").Train
	for want, source := range map[string]dividedSource{
		"row 11 (counted from 0) has NaN":           on(archived(t, named{"x": gaps, "y": y}), classes),
		`row 1 (counted from 0) has the label "7"`:  labelled,
		"2 more cannot be read":                     on(directory(t, images), classes),
		`(row 2001 of the data), column "a": "1e99`: on(written(t, "a.csv", "a,b,y\n"+strings.Repeat("1,2,0\n3,4,1\n", 1000)+"1e99,1,0\n").Train, classes),
		"line 2501 has the character 'Z'":           text,
		"line 6":                                    {Data: chats.Data, Options: chats.Options},
		"has embeddings for 40":                     {Data: document.Data, Options: document.Options},
	} {
		_, alone := source.load(t.Context(), nil, nil)
		expectErrorWith(t, alone, want)
		errs := onRanks(t, 3, func(ranks *share.Group) error {
			_, err := source.load(t.Context(), nil, ranks)
			return err
		})
		for rank, err := range errs {
			if fmt.Sprint(err) != fmt.Sprint(alone) {
				t.Errorf("rank %d has %v, and a single process %v", rank, err, alone)
			}
		}
	}
}

// The copies differ in one row, which is held by the rank with the other copy, or not.
func TestRanksNoticeThatTheirCopiesDiffer(t *testing.T) {
	for name, copyWith := range map[string]func(changed int) dividedSource{
		"npz": func(changed int) dividedSource {
			x := noisy(tensor.Float32, 1, 9, 4)
			x.Set(4*changed, 2)
			return dividedSource{Data: job.Data{Train: archived(t, named{"x": x, "y": noisy(tensor.Int32, 2, 9)})}}
		},
		"an array that only one divides": func(changed int) dividedSource {
			x := noisy(tensor.Float32, 1, 9, 1+changed/8)
			return dividedSource{Data: job.Data{Train: archived(t, named{"x": x, "y": noisy(tensor.Int32, 2, 9)})}}
		},
		"images": func(changed int) dividedSource {
			files := imageFolder(20)
			files[fmt.Sprintf("a/%02d.png", 2*changed)] = plainImage(5, 5, color.Gray{Y: 9})
			files["a/16.png"] = noisyImage(16, 5)
			return dividedSource{Data: job.Data{Train: directory(t, files), Resize: []int{4, 4}}}
		},
		"table": func(changed int) dividedSource {
			rows := lines(8, func(i int) string { return fmt.Sprintf("%d,%t,%d", i, i == changed || i == 7, i%2) })
			return dividedSource{Data: written(t, "a.csv", "a,b,y\n"+rows)}
		},
		"tokens": func(changed int) dividedSource {
			j := causalJob(t, "a.jsonl", lines(8, func(i int) string { return fmt.Sprintf(`{"text": "a %t"}`, i == changed) }))
			return dividedSource{Data: j.Data, Options: j.Options}
		},
	} {
		for changed := range 2 {
			copies := []dividedSource{copyWith(8), copyWith(changed)}
			errs := onRanks(t, 2, func(ranks *share.Group) error {
				set, err := Load(t.Context(), withScale(copies[ranks.Rank()].Data), Options{Ranks: ranks, Tokens: copies[0].Tokens})
				if err == nil {
					_, err = set.Train.Fingerprint()
				}
				return err
			})
			for _, err := range errs {
				if err == nil || !strings.Contains(err.Error(), "the ranks differ:\ndata: rank 1 has `") {
					t.Errorf("%s, row %d: %v", name, changed, err)
				}
			}
		}
	}
}

func TestRanksTakeImageFilesThatDifferOnlyInTheirBytes(t *testing.T) {
	plain, longer := imageFolder(20), imageFolder(20)
	for _, name := range []string{"a/00.png", "a/02.png"} {
		longer[name] = append(longer[name], "a comment"...)
	}
	copies := []dividedSource{{Data: job.Data{Train: directory(t, plain)}}, {Data: job.Data{Train: directory(t, longer)}}}
	errs := onRanks(t, 2, func(ranks *share.Group) error {
		source := copies[ranks.Rank()]
		alone, aloneErr := source.load(t.Context(), nil, nil)
		own, err := source.load(t.Context(), nil, ranks)
		if err := cmp.Or(aloneErr, err); err != nil {
			return err
		}
		return own.differsFrom(alone, evenShare(ranks.Rank(), 2))
	})
	if err := errors.Join(errs...); err != nil {
		t.Error(err)
	}
}

func withScale(config job.Data) job.Data {
	config.Scale = 1
	return config
}

func TestARankThatFailsAloneTellsTheOthers(t *testing.T) {
	paths := []job.Source{archived(t, named{"x": noisy(tensor.Float32, 1, 9, 4), "y": noisy(tensor.Int32, 2, 9)}), {Path: "absent.npz"}}
	errs := onRanks(t, 3, func(ranks *share.Group) error {
		_, err := Load(t.Context(), job.Data{Train: paths[ranks.Rank()%2], Scale: 1}, Options{Ranks: ranks})
		return err
	})
	expectErrorWith(t, errs[1], "absent.npz")
	for _, rank := range []int{0, 2} {
		if fmt.Sprint(errs[rank]) != fmt.Sprint("rank 1: ", errs[1]) {
			t.Errorf("rank %d has %v", rank, errs[rank])
		}
	}
}

func TestDataTooLargeForOneRankFitsOnSeveral(t *testing.T) {
	if !tooltest.Thorough() {
		t.Skip("it takes a second")
	}
	images := map[string][]byte{}
	for i := range 400 {
		images[fmt.Sprintf("%d/%d.png", i%2, i)] = plainImage(100, 100, color.Gray{Y: byte(i)})
	}
	x := tensor.New(tensor.Uint8, tensor.Shape{40, 100_000})
	wide := strings.Repeat("c,", 99) + "y\n" + lines(10_000, func(i int) string { return strings.Repeat("1,2,3,", 33) + fmt.Sprint(i%2) })
	records := causalJob(t, "a.jsonl", lines(1000, func(i int) string { return fmt.Sprintf(`{"text": "%d", "other": "%04000d"}`, i, i) }))
	for name, c := range map[string]struct {
		dividedSource
		mostBytes int64
	}{
		"npz":     {dividedSource{Data: job.Data{Train: archived(t, named{"x": x, "y": noisy(tensor.Int32, 2, 40)})}}, 2 << 20},
		"images":  {dividedSource{Data: job.Data{Train: directory(t, images)}}, 3 << 20},
		"text":    {dividedSource{Data: job.Data{Train: written(t, "a.txt", strings.Repeat("ab", 1<<20)).Train, Window: 999}}, 1 << 20},
		"table":   {dividedSource{Data: written(t, "a.csv", wide)}, 5 << 20},
		"records": {dividedSource{Data: records.Data, Options: records.Options}, 2 << 20},
	} {
		load := func(ranks *share.Group) error {
			options := Options{Needs: needsOf(name == "text", true), Tokens: c.Tokens, MostBytes: c.mostBytes, Ranks: ranks}
			_, err := Load(t.Context(), withScale(c.Data), options)
			return err
		}
		if err := load(nil); err == nil || !strings.Contains(err.Error(), "--max-memory") {
			t.Errorf("%s in one process: %v", name, err)
		}
		if err := errors.Join(onRanks(t, 3, load)...); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRanksRenderEachChatOnce(t *testing.T) {
	j := causalJob(t, "a.jsonl", lines(30, func(i int) string { return chatOf("user", "a", "assistant", sentence(i)) }))
	var renders atomic.Int64
	j.Tokens.Render = chatFormat{end: "<|endoftext|>", onRender: func() { renders.Add(1) }}.render
	j.load()
	alone := renders.Swap(0)
	errs := onRanks(t, 3, func(ranks *share.Group) error {
		_, err := Load(t.Context(), j.Data, Options{Tokens: j.Tokens, Ranks: ranks})
		return err
	})
	if err := errors.Join(errs...); err != nil || renders.Load() != alone {
		t.Errorf("%v; three ranks rendered %d times, and one process %d", err, renders.Load(), alone)
	}
}

func TestTheScratchFileLeavesNothingAndSaysWhereItFails(t *testing.T) {
	config, dir := written(t, "a.csv", "a,b,y\n1,2,0\n3,4,1\n"), t.TempDir()
	loadIn := func(dir string) error {
		t.Setenv("TMPDIR", dir)
		t.Setenv("TMP", dir)
		return errors.Join(onRanks(t, 2, func(ranks *share.Group) error {
			_, err := Load(t.Context(), config, Options{Ranks: ranks})
			return err
		})...)
	}
	err := loadIn(dir)
	if left, _ := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("%v, leaving %v", err, left)
	}
	expectErrorWith(t, loadIn(filepath.Join(dir, "absent")), "set TMPDIR to a directory")
}

func TestSmallDataStaysWhole(t *testing.T) {
	share.Smallest = 1000
	defer func() { share.Smallest = 0 }()
	labels := noisy(tensor.Int64, 2, 500)
	config := job.Data{Scale: 1, Train: archived(t, named{
		"x_train": noisy(tensor.Uint8, 9, 500, 2), "y_train": labels, "x_test": noisy(tensor.Uint8, 9, 499, 2), "y_test": labels.Rows(0, 499),
	})}
	errs := onRanks(t, 2, func(ranks *share.Group) error {
		set, err := Load(t.Context(), config, Options{Ranks: ranks})
		if err == nil && (set.Train.Bytes() != 1000/2+500*8 || set.Test.Bytes() != 998+499*8) {
			err = fmt.Errorf("the splits take %d and %d bytes", set.Train.Bytes(), set.Test.Bytes())
		}
		return err
	})
	if err := errors.Join(errs...); err != nil {
		t.Error(err)
	}
}
