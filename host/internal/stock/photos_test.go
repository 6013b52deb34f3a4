package stock_test

import (
	"crypto/sha256"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/internal/initrules"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

const examples = "../../../examples/"

// photos draws stripes of random size, colour and spacing, which lie in one class and stand in the other.
func photos(t *testing.T, perClass int) string {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	for class, name := range []string{"lying", "standing"} {
		must(t, os.Mkdir(filepath.Join(dir, name), 0o700))
		for i := range perClass {
			picture := image.NewRGBA(image.Rect(0, 0, 40+random.IntN(20), 40+random.IntN(20)))
			spacing, ink := 3+random.IntN(5), uint8(random.IntN(256))
			for y := range picture.Rect.Dy() {
				for x := range picture.Rect.Dx() {
					light := uint8([]int{y, x}[class]/spacing%2*200 + random.IntN(50))
					picture.Set(x, y, color.RGBA{R: light, G: light, B: ink, A: 255})
				}
			}
			must(t, files.Replace(filepath.Join(dir, name, fmt.Sprint(i, []string{".png", ".JPG"}[i%2])), func(w io.Writer) error {
				if i%2 == 0 {
					return png.Encode(w, picture)
				}
				return jpeg.Encode(w, picture, nil)
			}))
		}
	}
	return dir
}

// learnPhotos requires an example to get nine in ten held-out photos right, and returns its weights.
func learnPhotos(t *testing.T, example string, overrides ...host.Override) tensors {
	t.Helper()
	loaded, err := host.LoadJob(examples+example, append(overrides, host.SetValue("--data", "data.train", photos(t, 50)))...)
	must(t, err)
	result, err := host.Train(t.Context(), loaded, host.Options{Dir: t.TempDir()})
	must(t, err)
	if !(result.Test.Accuracy >= 0.9) {
		t.Errorf("the test accuracy is %v", result.Test.Accuracy)
	}
	saved, err := safetensors.Read(filepath.Join(result.Dir, "model.safetensors"))
	must(t, err)
	return saved
}

func TestThePhotosExampleLearns(t *testing.T) {
	learnPhotos(t, "photos.yaml", host.Set("loss.host.class_weights={standing: 1.5}"))
}

// resnetWeights returns the path of the published file, which only CI downloads.
func resnetWeights(t *testing.T) string {
	const (
		variable = "TRAINHOST_RESNET18"
		address  = "https://huggingface.co/timm/resnet18.a1_in1k/resolve/main/model.safetensors"
		checksum = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
	)
	path := os.Getenv(variable)
	if path == "" && os.Getenv("CI") != "true" {
		t.Skipf("set %s to the path of a copy of %s", variable, address)
	}
	if path == "" {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s", address, response.Status)
		}
		path = filepath.Join(t.TempDir(), "model.safetensors")
		must(t, files.Replace(path, func(w io.Writer) error {
			_, err := io.Copy(w, response.Body)
			return err
		}))
	}
	content, err := os.ReadFile(path)
	must(t, err)
	if sum := fmt.Sprintf("%x", sha256.Sum256(content)); sum != checksum {
		t.Fatalf("%s has the SHA-256 %s, want %s", path, sum, checksum)
	}
	return path
}

func TestResNet18(t *testing.T) {
	path := resnetWeights(t)
	// The example with the published head in place of a new one, and a probe after it.
	example, err := os.ReadFile(examples + "resnet18.yaml")
	must(t, err)
	text := strings.NewReplacer(`"fc.*", `, "", "name: head, units: 2}", "name: fc, units: 1000}\n  - tap",
		"    rename:", "    rename:\n      - {from: fc.bias, to: fc/bias}").Replace(string(example))
	spec, err := job.Parse("job.yaml", []byte(text))
	must(t, err)
	published, err := safetensors.Read(path)
	must(t, err)
	weights, err := initrules.Adapt(published, spec.Train.InitRules)
	must(t, err)

	t.Run("gives PyTorch's logits", func(t *testing.T) {
		x, state := tensor.New(tensor.Float32, tensor.Shape{2, 224, 224, 3}), uint32(1)
		for i := range x.Shape.Size() {
			state = state*1664525 + 1013904223
			x.Set(i, float64(state>>24)/64-2)
		}
		m := prepare(t, modeltest.Config{Job: text, X: x, Y: ids(tensor.Shape{2}), Device: "cpu"})
		loaded, err := m.Load(weights.Tensors)
		must(t, err)
		if !slices.Equal(loaded.Missing, []string{"tap/seen", "tap/offset"}) || len(loaded.Unused)+len(weights.Idle) > 0 {
			t.Errorf("loaded %+v with the idle rules %q", loaded, weights.Idle)
		}
		m.Step()
		fixture, err := safetensors.Read("testdata/resnet18/logits.safetensors")
		must(t, err)
		got, worst := m.Value("tap/seen"), 0.0
		for i, want := range fixture["logits"].Float64s() {
			worst = max(worst, math.Abs(got[i]-want))
		}
		if t.Logf("the logits differ by up to %.2g", worst); !(worst <= 1e-3) {
			t.Fail()
		}
	})

	t.Run("fine-tunes only its head", func(t *testing.T) {
		saved := learnPhotos(t, "resnet18.yaml", host.SetValue("--init", "train.init.path", path), host.Set("data.resize=64"))
		for name, want := range weights.Tensors {
			if !strings.HasPrefix(name, "fc/") && !slices.Equal(saved[name].Data, want.Data) {
				t.Errorf("%s has changed", name)
			}
		}
	})
}
