package pjrt

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/pjrt/internal/hlo"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/devicetest"
	"github.com/trainhost/trainhost/internal/test/graphtest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestDevice(t *testing.T) {
	library := tooltest.PJRT(t)
	open := func() (devices.Device, error) {
		device, _, err := New(Config{Library: library, Replicas: 3})
		if err != nil && strings.Contains(err.Error(), "too few devices") { // in an acceptance run, which can try the other parts
			device, _, err = New(Config{Library: library})
		}
		return device, err
	}
	if !tooltest.Thorough() { // the whole suite compiles thousands of programs
		devicetest.Run(t, open,
			"shared_variables", "storage", "host_call", "indices", "cancellation", "wrong_feed", "branches", "body_errors", "long_loops")
		return
	}
	// The samples take about as long as all other parts, and XLA compiles a small program on one core.
	for name, parts := range map[string][]string{"ops": {"samples"}, "programs": devicetest.PartsBut("samples")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			devicetest.Run(t, open, parts...)
		})
	}
}

// A GPU gets other forms of these ops, whose results XLA's CPU library can check as well.
func TestDeviceWithOrderedSums(t *testing.T) {
	tooltest.NeedThorough(t)
	d := openAny(t)
	d.hardware.OrdersSums = true
	devicetest.CheckRepeatedIndices(t, d)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustMention(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got error %v, want one that mentions %q", err, text)
		}
	}
}

func open(t *testing.T, replicas int) *device {
	t.Helper()
	opened, info, err := New(Config{Library: tooltest.PJRT(t), Replicas: replicas})
	must(t, err)
	t.Cleanup(func() { must(t, opened.Close()) })
	if info.Platform != "cpu" || len(info.Kinds) != max(replicas, 1) {
		t.Fatalf("asking for %d devices gave %+v", replicas, info)
	}
	return opened.(*device)
}

func TestWrongLibraries(t *testing.T) {
	tooltest.PJRT(t) // where there is none, this build may load no library at all
	tooltest.Need(t, "gcc")
	dir := t.TempDir()
	build := func(name, source string) string {
		gcc := exec.CommandContext(t.Context(), "gcc", "-shared", "-fPIC", "-o", filepath.Join(dir, name), "-x", "c", "-")
		gcc.Stdin = strings.NewReader(source)
		must(t, gcc.Run())
		return filepath.Join(dir, name)
	}
	withAPI := func(name, size, version string) string {
		return build(name, "struct { long size, rest[3]; int version[2]; long functions[200]; } api = {"+size+", {0}, {"+version+"}};"+
			"void *GetPjrtApi(void) { return &api; }")
	}
	text := filepath.Join(dir, "text.so")
	must(t, os.WriteFile(text, []byte(strings.Repeat("not a library\n", 100)), 0o644))
	for path, want := range map[string]string{
		filepath.Join(dir, "absent.so"): "there is no such file",
		dir:                             "it is not a file",
		text:                            "invalid ELF header",
		build("other.so", "int f(void) { return 0; }"):           "it is not a PJRT library: it does not export GetPjrtApi",
		build("null.so", "void *GetPjrtApi(void) { return 0; }"): "it is not a PJRT library: GetPjrtApi returns no API",
		withAPI("old.so", "1000", "0, 20"):                       "it has PJRT API 0.20, and this host needs 0.55 or a later 0.x",
		withAPI("new.so", "1000", "1, 81"):                       "it has PJRT API 1.81",
		withAPI("short.so", "48", "0, 81"):                       "lacks functions",
		withAPI("hollow.so", "1000", "0, 81"):                    "lacks functions",
	} {
		_, _, err := New(Config{Library: path})
		mustMention(t, err, "cannot load the PJRT library "+path+": ", want)
	}
}

func TestTooFewDevices(t *testing.T) {
	_, err := open(t, 2).Compile(devices.Program{Replicas: slices.Repeat([]*graph.Graph{{}}, 3)})
	mustMention(t, err, "too few devices: the job needs 3, one for each replica, and the PJRT library has 2 (cpu); lower --replicas")
}

func TestAProgramIsReleasedWithItsLastUser(t *testing.T) {
	d := open(t, 0)
	var b graph.Builder
	x := tensor.Scalar(tensor.Float32, 3)
	g, err := b.Finish([]*graph.Value{b.Scale(b.Input("x", x.Type(), true), 2)}, nil)
	tooltest.Check(t, err)
	first, err := d.Compile(devices.Program{Replicas: []*graph.Graph{g}})
	tooltest.Check(t, err)
	second, err := d.Compile(devices.Program{Replicas: []*graph.Graph{g}})
	tooltest.Check(t, err)

	tooltest.Check(t, first.Close())
	if outputs, err := second.Run(t.Context(), []devices.Feed{{"x": x}}); err != nil || outputs[0][0].At(0) != 6 {
		t.Errorf("got %v, %v after its twin was closed", outputs, err)
	}
	tooltest.Check(t, second.Close())
	if len(d.compiled) > 0 {
		t.Errorf("%d programs are still loaded", len(d.compiled))
	}
}

func TestCompileError(t *testing.T) {
	broken := hlo.Program{Text: `func.func @main(%x: tensor<2xf32>) -> tensor<3xf32> { return %x : tensor<2xf32> }`}
	err := (&executable{device: open(t, 0)}).compile(&stage{program: broken}, 1)
	mustMention(t, err, "XLA cannot compile the step for cpu: ", "tensor<3xf32>", "--stablehlo")
}

func TestStepsCompileOnceAndKeepOnlyVariables(t *testing.T) {
	d, c := open(t, 2), graphtest.NewCase(1)
	v := &graph.Variable{Name: "v", Type: tensor.Type{DType: tensor.Float32}}
	must(t, d.Write(v, slices.Repeat([]*tensor.Tensor{tensor.Scalar(v.DType, 1)}, 2)))
	doubled := c.Op("all_reduce", c.Variable(v))
	g, err := c.Finish([]*graph.Value{doubled}, []graph.Update{{Variable: v, Value: doubled}})
	must(t, err)
	for range 3 {
		executable, err := d.Compile(devices.Program{Replicas: []*graph.Graph{g, g}})
		must(t, err)
		_, err = executable.Run(t.Context(), make([]devices.Feed, 2))
		must(t, err)
	}
	value, err := d.Read(v, 1)
	must(t, err)
	if value.At(0) != 8 || len(d.compiled) != 1 || d.client.Buffers() != 2 {
		t.Errorf("got %v with %d programs and %d buffers, want 8 with 1 and 2", value.At(0), len(d.compiled), d.client.Buffers())
	}
	for _, compiled := range d.compiled {
		arguments := [][]capiBuffer{d.variables[v][:1], d.variables[v][1:]}
		returned, err := compiled.Run(0, arguments, slices.Repeat([][]*tensor.Tensor{{nil, nil}}, 2))
		must(t, err)
		must(t, d.client.Release(slices.Concat(returned...)...))
	}
	_, err = d.Read(v, 0)
	mustMention(t, err, "donated")
}

func TestEveryOpHasStableHLO(t *testing.T) {
	for _, sample := range graphtest.Samples() {
		c, inputs, outputs := sample.Trace(sample.DTypes[0])
		gradients, err := c.Backward(outputs, inputs)
		must(t, err)
		g, err := c.Finish(append(gradients, outputs...), nil)
		must(t, err)
		if _, err := StableHLO(devices.Program{Replicas: []*graph.Graph{g, g}}); err != nil {
			t.Errorf("%s: %v", sample.Name(sample.DTypes[0]), err)
		}
	}
}

func TestFindTPU(t *testing.T) {
	tooltest.Need(t, "python3")
	site := t.TempDir()
	library := filepath.Join(site, "libtpu", "libtpu.so")
	must(t, os.Mkdir(filepath.Dir(library), 0o755))
	must(t, os.WriteFile(library, nil, 0o644))
	must(t, os.WriteFile(filepath.Join(site, "libtpu", "__init__.py"), []byte("raise SystemExit(1)"), 0o644))
	t.Chdir(site)
	t.Setenv("TPU_LIBRARY_PATH", "")
	t.Setenv("PYTHONPATH", "")
	if found := FindTPU(t.Context()); found == library {
		t.Error("a library in the working directory was chosen")
	}
	t.Setenv("PYTHONPATH", site)
	if found := FindTPU(t.Context()); found != library {
		t.Errorf("found %q, want the package's %q", found, library)
	}
	t.Setenv("TPU_LIBRARY_PATH", "chosen.so")
	if found := FindTPU(t.Context()); found != "chosen.so" {
		t.Errorf("found %q despite TPU_LIBRARY_PATH", found)
	}
}
