// Package export writes a fine-tuned model for other programs: transformers (hf.go), PEFT (peft.go) and llama.cpp (gguf.go).
//
// It knows their conventions, and no architecture. Each writer reads, converts and writes one tensor at a time.
package export

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/basemodel"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// Model is a finished run's pretrained model.
type Model struct {
	Spec         *job.Pretrained
	Base         *basemodel.Model
	Architecture abi.Component
	// Variables are the architecture's, and those of its adapters. Read returns one's value, which must not be modified.
	Variables []*strategies.Variable
	Read      func(*strategies.Variable) (*tensor.Tensor, error)
	// Lora is nil if all weights trained.
	Lora *trace.Lora
	// Classes names a classifier's. Stops end a language model's text, and Vocabulary counts its logits.
	Classes    []string
	Stops      []int32
	Vocabulary int
	// DType is what weights are stored as.
	DType tensor.DType
}

// WorkingBytes bounds the memory that a writer needs: a tensor as it is stored, in float32, rearranged and narrowed.
func WorkingBytes(variables []*strategies.Variable) (bytes int64) {
	for _, v := range variables {
		bytes = max(bytes, 3*int64(v.Shape.Size())*int64(tensor.Float32.Size()))
	}
	return bytes
}

func isFactor(v *strategies.Variable) bool {
	return slices.Contains(v.Collections, trace.LoraCollection)
}

// Weights lists the variables that a checkpoint has.
func (m *Model) Weights() []*strategies.Variable {
	return slices.DeleteFunc(slices.Clone(m.Variables), isFactor)
}

func (m *Model) variable(name string) *strategies.Variable {
	at := slices.IndexFunc(m.Variables, func(v *strategies.Variable) bool { return v.Name == name })
	if at < 0 {
		return nil
	}
	return m.Variables[at]
}

// merged returns a variable's value, with its adapter's change if it has one.
func (m *Model) merged(ctx context.Context, v *strategies.Variable) (*tensor.Tensor, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	value, err := m.Read(v)
	if err != nil || m.Lora == nil {
		return value, err
	}
	adapter, isAdapted := m.Lora.Adapters[v.Name]
	if !isAdapted {
		return value, nil
	}
	a, err := m.factor(adapter.A())
	if err != nil {
		return nil, err
	}
	b, err := m.factor(adapter.B())
	if err != nil {
		return nil, err
	}
	sum, scale := value.Cast(tensor.Float32), float32(m.Lora.Scale())
	if adapter.InputAxis == 1 {
		blas32.Gemm(blas.NoTrans, blas.NoTrans, scale, b, a, 1, matrixOf(sum))
	} else {
		blas32.Gemm(blas.Trans, blas.Trans, scale, a, b, 1, matrixOf(sum))
	}
	return sum, nil
}

func (m *Model) factor(name string) (blas32.General, error) {
	v := m.variable(name)
	if v == nil {
		return blas32.General{}, fmt.Errorf("%s takes no part in inference, so it cannot be merged; leave its module out of the targets", name)
	}
	value, err := m.Read(v)
	if err != nil {
		return blas32.General{}, err
	}
	return matrixOf(value), nil
}

func matrixOf(t *tensor.Tensor) blas32.General {
	return blas32.General{Rows: t.Shape[0], Cols: t.Shape[1], Stride: max(t.Shape[1], 1), Data: tensor.View[float32](t.Data)}
}

// convert refuses a value that the dtype would make infinite.
func convert(name string, value *tensor.Tensor, dtype tensor.DType) (*tensor.Tensor, error) {
	if value.DType == dtype {
		return value, nil
	}
	converted := value.Cast(dtype)
	if !dtype.IsHalf() {
		return converted, nil
	}
	for i := range value.Shape.Size() {
		if math.IsInf(converted.At(i), 0) && !math.IsInf(value.At(i), 0) {
			return nil, job.Position{Origin: "--dtype"}.Errorf("%s holds %g, which is too large for %v; choose a dtype with a wider range",
				name, value.At(i), dtype)
		}
	}
	return converted, nil
}

// formatKey, in the metadata of a folder's weights, tells an export from a folder that must not be replaced.
const formatKey = "trainhost.export"

func writtenAs(format string) func(path string) bool {
	return func(path string) bool {
		metadata, err := safetensors.ReadMetadata(path)
		return err == nil && metadata[formatKey] == format
	}
}

// weightsFile returns the writer of a safetensors file with those variables, whose names get the prefix.
func (m *Model) weightsFile(ctx context.Context, format, prefix string, variables []*strategies.Variable) func(io.Writer) error {
	dtypeOf := func(v *strategies.Variable) tensor.DType {
		if v.DType.IsFloat() {
			return m.DType
		}
		return v.DType
	}
	// The widest elements come first, which keeps every tensor aligned.
	slices.SortStableFunc(variables, func(a, b *strategies.Variable) int { return dtypeOf(b).Size() - dtypeOf(a).Size() })
	var names []string
	types := map[string]tensor.Type{}
	for _, v := range variables {
		names = append(names, prefix+v.Name)
		types[prefix+v.Name] = tensor.Type{DType: dtypeOf(v), Shape: v.Shape}
	}
	return func(w io.Writer) error {
		if err := safetensors.WriteHeaders(w, names, types, map[string]string{"format": "pt", formatKey: format}); err != nil {
			return err
		}
		for _, v := range variables {
			value, err := m.merged(ctx, v)
			if err == nil {
				value, err = convert(v.Name, value, dtypeOf(v))
			}
			if err == nil {
				_, err = w.Write(value.Data)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

// folder gathers a folder's files. The first error ends it.
type folder struct {
	contents files.Contents
	err      error
}

func (f *folder) add(name string, content []byte) {
	f.contents[name] = func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}
}

func (f *folder) write(path string, kind files.FolderKind) error {
	if f.err != nil {
		return f.err
	}
	return files.ReplaceFolder(path, kind, f.contents)
}
