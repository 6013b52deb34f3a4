package gguf_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/format/gguf"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// counting describes a tensor whose bytes are 1, 2, 3...
func counting(name string, dtype tensor.DType, shape ...int) gguf.Tensor {
	value := &tensor.Tensor{DType: dtype, Shape: shape, Data: make([]byte, tensor.Shape(shape).Size()*dtype.Size())}
	for i := range value.Data {
		value.Data[i] = byte(i + 1)
	}
	return gguf.Tensor{Name: name, DType: dtype, Shape: shape, Read: func() (*tensor.Tensor, error) { return value, nil }}
}

func TestLayout(t *testing.T) {
	var got bytes.Buffer
	tensors := []gguf.Tensor{counting("a", tensor.BFloat16, 1, 3), counting("b", tensor.Float32, 1)}
	tooltest.Check(t, gguf.Write(&got, []gguf.Entry{{Key: "k", Value: []string{"v"}}}, tensors))
	u32 := func(n byte) string { return string([]byte{n, 0, 0, 0}) }
	u64 := func(n byte) string { return u32(n) + u32(0) }
	pad := func(s string) string { return s + strings.Repeat("\x00", 32-len(s)%32) }
	want := pad("GGUF"+u32(3)+u64(2)+u64(1)+
		u64(1)+"k"+u32(9)+u32(8)+u64(1)+u64(1)+"v"+
		u64(1)+"a"+u32(2)+u64(3)+u64(1)+u32(30)+u64(0)+
		u64(1)+"b"+u32(1)+u64(1)+u32(0)+u64(32)) + pad("\x01\x02\x03\x04\x05\x06") + pad("\x01\x02\x03\x04")
	if got.String() != want {
		t.Errorf("got\n%q, want\n%q", got.String(), want)
	}
}

func TestRefusals(t *testing.T) {
	plain := counting("a", tensor.Float32, 2)
	reshaped, unreadable := plain, plain
	reshaped.Shape = tensor.Shape{1, 2}
	unreadable.Read = func() (*tensor.Tensor, error) { return nil, errors.New("gone") }
	for want, c := range map[string]struct {
		metadata []gguf.Entry
		tensors  []gguf.Tensor
	}{
		`"k" twice`:         {metadata: []gguf.Entry{{Key: "k", Value: true}, {Key: "k", Value: true}}},
		"general.alignment": {metadata: []gguf.Entry{{Key: "general.alignment", Value: uint32(64)}}},
		"is a int":          {metadata: []gguf.Entry{{Key: "k", Value: 1}}},
		"two tensors":       {tensors: []gguf.Tensor{plain, plain}},
		"is int32":          {tensors: []gguf.Tensor{counting("a", tensor.Int32, 1)}},
		"63 bytes":          {tensors: []gguf.Tensor{counting(strings.Repeat("a", 64), tensor.Float32, 1)}},
		"4 axes":            {tensors: []gguf.Tensor{counting("a", tensor.Float32, 1, 1, 1, 1, 1)}},
		"was described as":  {tensors: []gguf.Tensor{reshaped}},
		`"a": gone`:         {tensors: []gguf.Tensor{unreadable}},
	} {
		if err := gguf.Write(new(bytes.Buffer), c.metadata, c.tensors); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestReaderAgainstLlamaCpp(t *testing.T) {
	python, path := tooltest.NeedTorch(t), filepath.Join(t.TempDir(), "model.gguf")
	var metadata []gguf.Entry
	values := []any{"é", true, uint32(7), int32(-7), uint64(1 << 40), float32(0.5), []string{"x", ""}, []int32{-1}, []float32{2}}
	for i, value := range values {
		metadata = append(metadata, gguf.Entry{Key: string(rune('a' + i)), Value: value})
	}
	var file bytes.Buffer
	tooltest.Check(t, gguf.Write(&file, metadata, []gguf.Tensor{
		counting("f16", tensor.Float16, 1, 3), counting("bf16", tensor.BFloat16, 2), counting("f32", tensor.Float32, 1, 2, 1),
	}))
	tooltest.Check(t, os.WriteFile(path, file.Bytes(), 0o666))
	const read = `
import gguf, sys
reader = gguf.GGUFReader(sys.argv[1])
print(ascii([field.contents() for name, field in reader.fields.items() if len(name) == 1]))
for t in reader.tensors:
    print(t.name, t.tensor_type.name, t.shape.tolist(), t.data.tobytes().hex())`
	const want = `['\xe9', True, 7, -7, 1099511627776, 0.5, ['x', ''], [-1], [2.0]]
f16 F16 [3, 1] 010203040506
bf16 BF16 [2] 01020304
f32 F32 [1, 2, 1] 0102030405060708
`
	if got := string(python.Run(t, "-c", read, path)); got != want {
		t.Errorf("the gguf package read\n%swant\n%s", got, want)
	}
}
