package trace

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// paired is an oracle that a second device follows, so that both run one trace. It keeps what each gave.
type paired struct {
	devices.Device
	second    devices.Device
	want, got []*tensor.Tensor
}

// errSecond marks an error that only the second device had.
var errSecond = errors.New("only on the second device")

func secondFailed(err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(errSecond, err)
}

func (d *paired) Write(v *graph.Variable, copies []*tensor.Tensor) error {
	return errors.Join(d.Device.Write(v, copies), secondFailed(d.second.Write(v, copies)))
}

func (d *paired) Read(v *graph.Variable, replica int) (*tensor.Tensor, error) {
	want, err := d.Device.Read(v, replica)
	if err != nil {
		return nil, err
	}
	got, err := d.second.Read(v, replica)
	d.want = append(d.want, want)
	d.got = append(d.got, got)
	return want, secondFailed(err)
}

func (d *paired) Compile(p devices.Program) (devices.Executable, error) {
	first, err := d.Device.Compile(p)
	if err != nil {
		return nil, err
	}
	second, err := d.second.Compile(p)
	return &pairedExecutable{Executable: first, second: second, device: d}, secondFailed(err)
}

func (d *paired) Close() error { return errors.Join(d.Device.Close(), d.second.Close()) }

type pairedExecutable struct {
	devices.Executable
	second devices.Executable
	device *paired
}

func (e *pairedExecutable) Run(ctx context.Context, feeds []devices.Feed) ([][]*tensor.Tensor, error) {
	want, err := e.Executable.Run(ctx, feeds)
	if err != nil {
		return nil, err
	}
	got, err := e.second.Run(ctx, feeds)
	for _, output := range slices.Concat(want...) {
		e.device.want = append(e.device.want, output.Clone())
	}
	for _, output := range slices.Concat(got...) {
		e.device.got = append(e.device.got, output.Clone())
	}
	return want, secondFailed(err)
}

// noisy is a device that disturbs each rounded result, and flushes tiny ones to zero as cpu does. With seed 0 it only rounds them.
type noisy struct {
	devices.Device
	seed    int
	listing strings.Builder
}

func (d *noisy) Compile(p devices.Program) (devices.Executable, error) {
	var disturbed devices.Program
	list(&d.listing, p.Replicas[0], "")
	for _, g := range p.Replicas {
		// Equal expressions get equal errors, on every replica, so that mirrored values stay so.
		digests := map[*graph.Node]uint32{}
		finished, err := graph.RewriteDeep(g, func(b *graph.Builder, n *graph.Node, operands []*graph.Value) ([]*graph.Value, error) {
			text := fmt.Sprint(d.seed, n.Op.Name)
			for i := 0; i < len(n.Inputs) && !n.Op.Collective; i++ {
				text += fmt.Sprint(" ", digests[n.Inputs[i].Node])
			}
			digests[n] = crc32.ChecksumIEEE([]byte(text))
			results := slices.Clone(b.Clone(n, operands))
			for i, v := range results {
				if d.seed == 0 { // reference keeps float32 values wider, except where they pass through the host
					results[i] = b.Call("host_call", graph.Attrs{"func": copier{}, "results": []tensor.Type{v.Type}}, v)
				} else if v.DType.IsFloat() && !n.Op.Exact && n.Op.Name != "host_call" && n.Body() == nil {
					results[i] = disturb(b, v, digests[n], d.seed%2 == 0)
				}
			}
			return results, nil
		})
		if err != nil {
			return nil, err
		}
		disturbed.Replicas = append(disturbed.Replicas, finished)
	}
	return d.Device.Compile(disturbed)
}

func list(text *strings.Builder, g *graph.Graph, indent string) {
	name := func(values []*graph.Value) (names []string) {
		for _, v := range values {
			names = append(names, fmt.Sprint(v.Node.ID, ".", v.Index))
		}
		return names
	}
	for _, n := range g.Nodes {
		var constant []float64
		if literal := n.Attrs.Literal(); literal != nil {
			constant = literal.Float64s()
		}
		fmt.Fprintf(text, "%s%d %s %v %v %.150s %v\n", indent, n.ID, n.Op.Name, name(n.Inputs), n.Outputs, n.Attrs.Key(), constant)
		if n.Body() != nil {
			list(text, n.Body(), indent+"    ")
		}
	}
	fmt.Fprintln(text, indent+"outputs", name(g.Outputs))
}

// disturb changes a value by up to two units of its last place: all of it alike, or each element in its own way, which breaks ties.
func disturb(b *graph.Builder, v *graph.Value, digest uint32, byElement bool) *graph.Value {
	unit := map[tensor.DType]float64{tensor.Float32: 0x1p-22, tensor.Float16: 0x1p-10, tensor.BFloat16: 0x1p-7}[v.DType]
	factors := tensor.Scalar(v.DType, 1+(float64(digest%9)/2-2)*unit)
	if byElement {
		factors = tensor.New(v.DType, v.Shape)
		for i := range v.Shape.Size() {
			factors.Set(i, 1+(float64(graph.Mix(uint64(digest)+uint64(i))%5)-2)*unit)
		}
	}
	tiny := b.Op("less", b.Op("abs", v), b.Scalar(v.DType, 0x1p-126))
	return b.Select(tiny, b.Scale(v, 0), b.Mul(v, b.Literal(factors)))
}

type copier struct{}

func (copier) Key() string { return "copy" }

func (copier) Call(_ context.Context, _ int, inputs, outputs []*tensor.Tensor) error {
	copy(outputs[0].Data, inputs[0].Data)
	return nil
}
