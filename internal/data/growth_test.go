package data

import (
	"archive/zip"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/format/npy"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

func largeCSV(rows int) string {
	var text strings.Builder
	random := rand.New(rand.NewPCG(1, 1))
	text.WriteString("name,a,b,c,d,e,f,g,h,city,label\n")
	for row := range rows {
		fmt.Fprintf(&text, "id-%d,", row)
		for range 8 {
			fmt.Fprintf(&text, "%.4f,", random.NormFloat64())
		}
		fmt.Fprintf(&text, "city %d,class %d\n", random.IntN(20), random.IntN(5))
	}
	return text.String()
}

func largeNPZ(rows int) string {
	var content strings.Builder
	archive := zip.NewWriter(&content)
	for name, shape := range map[string]tensor.Shape{"x.npy": {rows, 64}, "y.npy": {rows}} {
		member, _ := archive.CreateHeader(&zip.FileHeader{Name: name})
		_ = npy.Write(member, tensor.New(tensor.Float32, shape))
	}
	_ = archive.Close()
	return content.String()
}

func largeText(rows int) string {
	return strings.Repeat("a line of text, ", rows*source.DefaultWindow/16)
}

// BenchmarkGrowth loads a source and streams one epoch of it, at two sizes a factor of ten apart.
func BenchmarkGrowth(b *testing.B) {
	for _, source := range []struct {
		ending  string
		content func(rows int) string
		needs   []Need
	}{{"csv", largeCSV, classes}, {"npz", largeNPZ, classes}, {"txt", largeText, characters}} {
		for _, rows := range []int{20_000, 200_000} {
			b.Run(fmt.Sprintf("%s/%d", source.ending, rows), func(b *testing.B) {
				config := written(b, "data."+source.ending, source.content(rows))
				if config.ValidationSplit = 0.1; !source.needs[0].Integer {
					config.Standardize = &job.Standardize{Axis: -1}
				}
				b.ReportAllocs()
				for plan := (Plan{BatchSize: 128, Shuffle: true}); b.Loop(); {
					train, _ := mustLoad(b, config, source.needs)
					stream := train.Stream(plan, 0)
					for range plan.Batches(train.Rows()) {
						if _, err := stream.Next(); err != nil {
							b.Fatal(err)
						}
					}
					stream.Close()
				}
			})
		}
	}
}
