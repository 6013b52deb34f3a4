package safetensors

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func folderOf(t *testing.T, contents map[string]string) string {
	dir := t.TempDir()
	for name, content := range contents {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func encoded(dtype tensor.DType, values map[string]float64) string {
	tensors := map[string]*tensor.Tensor{}
	for name, value := range values {
		tensors[name] = tensor.FromFloat64s(dtype, tensor.Shape{2}, []float64{value, -value})
	}
	var content bytes.Buffer
	_ = Encode(&content, tensors)
	return content.String()
}

func openSet(t *testing.T, path string) *Set {
	t.Helper()
	set, err := OpenSet(path)
	check(t, err)
	t.Cleanup(func() { check(t, set.Close()) })
	return set
}

func TestShardsAreOneSet(t *testing.T) {
	first := encoded(tensor.BFloat16, map[string]float64{"a": 1, "b": 99})
	second := encoded(tensor.Float16, map[string]float64{"b": 2, "unlisted": 3})
	dir := folderOf(t, map[string]string{
		IndexFile:       "\ufeff{\"metadata\": {},\r\n" + `"weight_map": {"b": "2.safetensors", "a": "1.safetensors"}}`,
		"1.safetensors": first, "2.safetensors": second, "pytorch_model.bin": "",
	})
	want := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%x\n%x\n", sha256.Sum256([]byte(first)), sha256.Sum256([]byte(second)))))
	for _, path := range []string{dir, dir + "/", filepath.Join(dir, IndexFile)} {
		set := openSet(t, path)
		if !slices.Equal(set.Names(), []string{"a", "b", "unlisted"}) {
			t.Fatalf("%s has %q", path, set.Names())
		}
		for i, name := range set.Names() {
			for _, get := range []func(string) (*tensor.Tensor, error){set.Read, set.Map} {
				got, err := get(name)
				check(t, err)
				if !got.DType.IsHalf() || got.At(1) != -float64(i+1) {
					t.Errorf("%s is %v %v", name, got.Type(), got.Float64s())
				}
			}
		}
		if got, err := set.Digest(t.Context()); got != want {
			t.Errorf("the digest is %s, %v", got, err)
		}
		_, err := set.Read("c")
		expectError(t, err, `has no tensor "c"`)
	}
}

func TestTheDigestOfOneFileIsItsSHA256(t *testing.T) {
	content := encoded(tensor.Float32, map[string]float64{"a": 1})
	set := openSet(t, folderOf(t, map[string]string{WeightsFile: content}))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := set.Digest(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupted digest gave %v", err)
	}
	if got, err := set.Digest(t.Context()); got != fmt.Sprintf("%x", sha256.Sum256([]byte(content))) {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestMapSharesTheFileWhereTheProcessorCanReadIt(t *testing.T) {
	for padding := range 4 {
		header := `{"a":{"dtype":"F32","shape":[1],"data_offsets":[0,4]},"b":{"dtype":"BOOL","shape":[],"data_offsets":[4,5]}}`
		header += strings.Repeat(" ", padding)
		set := openSet(t, folderOf(t, map[string]string{WeightsFile: string(file(header, 0)) + "\x00\x00\xc0\x3f\x07"}))
		one, err := set.Map("a")
		check(t, err)
		other, err := set.Map("a")
		check(t, err)
		if one.At(0) != 1.5 {
			t.Errorf("padding %d: got %v at %p", padding, one.At(0), one.Data)
		}
		if isShared := &one.Data[0] == &other.Data[0]; isShared != (len(header)%4 == 0 || runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64") {
			t.Errorf("after a header of %d bytes, sharing is %v", len(header), isShared)
		}
		if flag, err := set.Map("b"); err != nil || flag.At(0) != 1 {
			t.Errorf("the boolean is %v, %v", flag, err)
		}
	}
}

func TestAnUnsupportedDTypeIsAnErrorOnlyWhenUsed(t *testing.T) {
	const header = `{"q":{"dtype":"F8_E4M3","shape":[3],"data_offsets":[0,3]},"p":{"dtype":"F4","shape":[2],"data_offsets":[3,4]},` +
		`"a":{"dtype":"F32","shape":[1],"data_offsets":[4,8]}}`
	const want = `tensor "q": the dtype "F8_E4M3" is not supported`
	path := filepath.Join(folderOf(t, map[string]string{WeightsFile: string(file(header, 8))}), WeightsFile)
	set := openSet(t, path)
	_, err := set.Map("a")
	check(t, err)
	_, err = set.Type("q")
	expectError(t, err, want)
	_, err = set.Map("q")
	expectError(t, err, want)
	_, _, err = ReadChosen(path, func(name string, _ tensor.Type) bool { return name == "a" })
	check(t, err)
	_, err = Read(path)
	expectError(t, err, want)
}

func TestAFileThatChangesIsNoticed(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows lets nobody cut a mapped file")
	}
	path := filepath.Join(folderOf(t, map[string]string{WeightsFile: encoded(tensor.Float32, map[string]float64{"a": 1})}), WeightsFile)
	set := openSet(t, path)
	_, err := set.Map("a")
	check(t, err)
	check(t, os.Truncate(path, 8))
	for _, get := range []func(string) (*tensor.Tensor, error){set.Read, set.Map} {
		_, err := get("a")
		expectError(t, err, "changed while it was in use")
	}
}

func TestWhatIsNotASetIsRefusedWithTheWayOut(t *testing.T) {
	good := encoded(tensor.Float32, map[string]float64{"a": 1, "b": 2})
	index := func(shard string) map[string]string {
		return map[string]string{IndexFile: fmt.Sprintf(`{"weight_map": {"a": "1", "c": %q}}`, shard), "1": good}
	}
	type contents = map[string]string
	for _, c := range []struct {
		files      contents
		open, want string
	}{
		{contents{}, "", "has neither model.safetensors nor"},
		{contents{"training_args.bin": ""}, "", "has neither model.safetensors nor"},
		{contents{"pytorch_model.bin": ""}, "", "call save_pretrained"},
		{contents{"last.ckpt": ""}, "", `"last.ckpt" is a PyTorch pickle`},
		{contents{"m-Q4.gguf": ""}, "", "a GGUF file"},
		{contents{"tf_model.h5": ""}, "", "TensorFlow"},
		{contents{AdapterFile: good}, "", "a PEFT adapter"},
		{contents{"model-00001-of-00002.safetensors": good}, "", "get the index"},
		{contents{"m.pt": "PK\x03\x04 and more"}, "m.pt", "a PyTorch pickle"},
		{contents{"m.npz": "PK\x03\x04 and more"}, "m.npz", "save its arrays as safetensors"},
		{contents{WeightsFile: "\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19."}, "", "a PyTorch pickle"},
		{contents{WeightsFile: "\x80\x02\x00\x00\x00\x00\x00\x00{"}, "", "cut short"},
		{contents{"m": "GGUF\x03\x00\x00\x00\x00"}, "m", "a GGUF file"},
		{contents{WeightsFile: "version https://git-lfs.github.com/spec/v1\n"}, "", "git lfs pull"},
		{contents{IndexFile: "version https://git-lfs.github.com/spec/v1\n"}, "", "git lfs pull"},
		{contents{"config.json": "{}"}, "config.json", "no weight_map"},
		{contents{IndexFile: `{"weight_map": [`}, "", "not an index of shards"},
		{index("1"), "", `puts tensor "c" in 1, which lacks it`},
		{index("gone.safetensors"), "", "gone.safetensors: "},
		{index("pytorch_model-1.bin"), "", "a PyTorch pickle"},
		{index("../1"), "", "within its own folder"},
		{index("a/../../1"), "", "within its own folder"},
		{index("/1"), "", "within its own folder"},
		{index(`..\1`), "", "within its own folder"},
		{index("C:1"), "", "within its own folder"},
		{index(""), "", "within its own folder"},
		{contents{IndexFile: `{"weight_map": {"a": "1", "c": "2"}}`, "1": good, "2": good}, "", `"b" is in both 1 and 2`},
	} {
		_, err := OpenSet(filepath.Join(folderOf(t, c.files), c.open))
		expectError(t, err, c.want)
	}
}
