package safetensors

import (
	"bytes"
	"encoding/binary"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

func file(header string, dataBytes int) []byte {
	return append(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), make([]byte, dataBytes)...)
}

func TestRoundTrip(t *testing.T) {
	want := map[string]*tensor.Tensor{"step": tensor.Scalar(tensor.Int64, 7), "empty": tensor.New(tensor.Float32, tensor.Shape{0, 3})}
	for dtype := tensor.Float32; dtype <= tensor.Uint64; dtype++ {
		want["layer/"+dtype.String()] = tensor.FromFloat64s(dtype, tensor.Shape{1, 3}, []float64{0, 1, 100})
	}
	path := filepath.Join(t.TempDir(), "model.safetensors")
	if err := Write(path, want); err != nil {
		t.Fatal(err)
	}
	got, err := Read(path)
	if err != nil || len(got) != len(want) {
		t.Fatalf("got %d tensors, %v", len(got), err)
	}
	for name, w := range want {
		if g := got[name]; !g.Type().Equal(w.Type()) || !bytes.Equal(g.Data, w.Data) {
			t.Errorf("%s: got %v, want %v", name, g, w)
		}
	}
}

var damaged = map[string][]byte{
	"the file is empty":                 nil,
	"this is a web page":                []byte("\n<!DOCTYPE html><html>404</html>"),
	"Git LFS pointer":                   []byte("version https://git-lfs.github.com/spec/v1\n"),
	"this is not a safetensors file":    []byte("x,y\n1,2\n3,4\n"),
	"its header alone needs":            file(`{"a":{}}`, 0)[:12],
	"not a JSON object":                 file(`{"a":`, 0),
	`"a": float32[3] needs 12 bytes`:    file(`{"a":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}}`, 8),
	`"a": shape [4294967296, 42949`:     file(`{"a":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}}`, 0),
	`"a": shape [-1, -4] has a negativ`: file(`{"a":{"dtype":"U8","shape":[-1,-4],"data_offsets":[0,4]}}`, 4),
	`"a": it needs a dtype, a shape`:    file(`{"a":{"dtype":"U8","data_offsets":[0,1]}}`, 1),
	`"a": the dtype "F8_E5M2"`:          file(`{"a":{"dtype":"F8_E5M2","shape":[1],"data_offsets":[0,1]}}`, 1),
	`"a" lacks 999999999996 bytes`:      file(`{"a":{"dtype":"U8","shape":[1000000000000],"data_offsets":[0,1000000000000]}}`, 4),
	`"a" appears twice`:                 file(`{"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]},"a":{}}`, 1),
	`"b" starts at offset 0`:            file(`{"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]},"b":{"dtype":"U8","shape":[],"data_offsets":[0,1]}}`, 1),
	"3 bytes follow":                    file(`{"__metadata__":{"format":"pt"}}`, 3),
}

func TestDamagedFiles(t *testing.T) {
	for want, content := range damaged {
		if _, err := decode(bytes.NewReader(content), int64(len(content)), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(file(`{"a":{"dtype":"F16","shape":[2,1],"data_offsets":[0,4]}}`, 4))
	for _, content := range damaged {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		tensors, err := decode(bytes.NewReader(content), int64(len(content)), nil)
		if err != nil {
			return
		}
		var written bytes.Buffer
		if err := EncodeWithMetadata(&written, tensors, nil); err != nil {
			t.Fatal(err)
		}
		if again, err := decode(bytes.NewReader(written.Bytes()), int64(written.Len()), nil); !reflect.DeepEqual(again, tensors) {
			t.Fatalf("wrote %v, read %v, %v", tensors, again, err)
		}
	})
}
