// Package pjrt is the device that runs on XLA. It lowers programs to StableHLO, and hands them to a library
// with the PJRT C API: libtpu, or XLA's CUDA or CPU library. Each replica has one of the library's devices.
//
// Start with compile.go and run.go. stages.go cuts a program where the host must take part, bodies.go runs the loops and
// conditionals that are cut so, package hlo writes the text of each stage, and capi*.go calls the library.
// inputs.go spares a step its uploads. gpu.go, cuda.go and tpu.go have what is special to that hardware.
package pjrt

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/pjrt/internal/attention"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/tensor/heap"
)

// Config chooses a library and its devices.
type Config struct {
	// Library is the path of a PJRT library. It is native code, and runs outside any sandbox.
	Library string
	// PythonPath lists more folders of Python packages, in which NVIDIA's libraries may be.
	// The folder that XLA's CUDA library is installed in comes first, and need not be listed.
	PythonPath []string
	// Replicas is how many devices are needed. XLA's CPU library is asked for that many.
	// With 0, all are taken, which on that library is one.
	Replicas int
	// LocalRank is nil unless the process is one rank of a job. Then it is the rank's index among those of its machine, and the
	// process opens only its own share of the machine's devices: one for each replica, and one if Replicas is 0.
	LocalRank *int
	// Warn, if set, is told when a fast path cannot be used.
	Warn func(format string, args ...any)
}

// Info describes an open library.
type Info struct {
	// Platform is the library's name for its hardware, such as "cpu", "cuda" or "tpu".
	Platform string
	// Version is that of the PJRT API.
	Version string
	// Kinds names the model of each device in use.
	Kinds []string
}

type device struct {
	client *capiClient
	// variables packs each variable's copies, one for each replica, behind its one handle.
	variables map[*graph.Variable][]capiBuffer
	compiled  map[string]*compiled // by text
	inputs    inputCache
	// mapped is what the collector has been told of XLA's share of the process's memory.
	mapped int
	target

	fusesAttention, hasDeclinedAttention bool
	// trusted has the verdict on each kernel that has been tried.
	trusted map[attention.Kernel]bool
	warn    func(format string, args ...any)
}

// New loads a library and connects to its devices.
func New(config Config) (devices.Device, Info, error) {
	if config.LocalRank != nil {
		config.Replicas = max(config.Replicas, 1)
	}
	if isLibtpu(config.Library) {
		if err := prepareTPU(config); err != nil {
			return nil, Info{}, fmt.Errorf("cannot use the devices of %s: %w", config.Library, err)
		}
	}
	library, err := load(config.Library, config.PythonPath)
	if err != nil {
		return nil, Info{}, fmt.Errorf("cannot load the PJRT library %s: %w", config.Library, err)
	}
	client, err := connect(library, config)
	if err != nil {
		return nil, Info{}, fmt.Errorf("cannot use the devices of %s: %w", config.Library, err)
	}
	d := &device{client: client, variables: map[*graph.Variable][]capiBuffer{}, compiled: map[string]*compiled{}}
	d.inputs = inputCache{client: client, small: map[inputKey]*storage{}}
	switch {
	case d.inHostMemory():
		d.target = cpuTarget
	case library.IsForGPUs():
		d.target = gpuTarget
	default:
		d.target = tpuTarget
	}
	d.fusesAttention = client.Platform == "cuda" && fusedAttentionIsOn()
	d.trusted = map[attention.Kernel]bool{}
	d.warn = config.Warn
	if err := d.checkReplicas(max(config.Replicas, 1)); err != nil {
		return nil, Info{}, errors.Join(err, d.Close())
	}
	info := Info{Platform: client.Platform, Version: library.Version()}
	for _, used := range client.Devices[:cmp.Or(config.Replicas, len(client.Devices))] {
		info.Kinds = append(info.Kinds, used.Kind)
	}
	return d, info, nil
}

// connect asks twice for the CPU: only a client tells the platform, and the other libraries refuse a device count.
func connect(library *capiLibrary, config Config) (*capiClient, error) {
	if library.IsForGPUs() {
		return connectGPUs(library, config)
	}
	client, err := library.NewClient(nil)
	if err != nil || client.Platform != "cpu" {
		return client, err
	}
	if err := client.Close(); err != nil {
		return nil, err
	}
	return library.NewClient(map[string]any{cpuDeviceCount: int64(max(config.Replicas, 1))})
}

func (d *device) checkReplicas(replicas int) error {
	if count := len(d.client.Devices); replicas > count {
		return fmt.Errorf("too few devices: the job needs %d, one for each replica, and the PJRT library has %d (%s); lower --replicas",
			replicas, count, d.client.Platform)
	}
	return nil
}

func (d *device) Name() string { return "pjrt" }

func (d *device) Write(v *graph.Variable, copies []*tensor.Tensor) error {
	if err := d.checkReplicas(len(copies)); err != nil {
		return err
	}
	d.addMapped((len(copies) - len(d.variables[v])) * v.Bytes())
	buffers := make([]capiBuffer, len(copies))
	for replica, value := range copies {
		var err error
		if !value.Type().Equal(v.Type) {
			err = fmt.Errorf("variable %q is %v, not %v", v.Name, v.Type, value.Type())
		} else if v.Bytes() > 0 {
			buffers[replica], err = d.client.Upload(value, replica)
		}
		if err != nil {
			return errors.Join(err, d.client.Release(buffers...))
		}
	}
	old := d.variables[v]
	d.variables[v] = buffers
	return d.client.Release(old...)
}

func (d *device) Read(v *graph.Variable, replica int) (*tensor.Tensor, error) {
	buffer, err := d.copyOf(v, replica)
	if err != nil {
		return nil, err
	}
	return d.download(buffer, v.Type)
}

func (d *device) View(v *graph.Variable, replica int) (*tensor.Tensor, error) {
	return d.Read(v, replica)
}

func (d *device) Storage() devices.Storage { return devices.Copied }

func (d *device) Prefetch(upcoming func() []devices.Feed) { d.inputs.upcoming = upcoming }

func (d *device) ReadsInPlace() bool { return false }

func (d *device) Footprint(v *graph.Variable, replicas int) (stored, viewed float64) {
	if d.inHostMemory() {
		stored = float64(replicas) * float64(v.Bytes())
	}
	return stored, float64(v.Bytes())
}

// inHostMemory is false for an accelerator, whose own memory no limit of ours is about.
func (d *device) inHostMemory() bool { return d.client.Platform == "cpu" }

func (d *device) addMapped(bytes int) {
	if d.inHostMemory() {
		d.mapped += bytes
		heap.AddMapped(bytes)
	}
}

func (d *device) copyOf(v *graph.Variable, replica int) (capiBuffer, error) {
	if replica >= len(d.variables[v]) {
		return 0, fmt.Errorf("variable %q has no value on replica %d", v.Name, replica)
	}
	return d.variables[v][replica], nil
}

func (d *device) replace(v *graph.Variable, replica int, buffer capiBuffer) error {
	old := d.variables[v][replica]
	d.variables[v][replica] = buffer
	return d.client.Release(old)
}

// download returns a new tensor. An empty one has no buffer.
func (d *device) download(buffer capiBuffer, t tensor.Type) (*tensor.Tensor, error) {
	value := tensor.New(t.DType, t.Shape)
	if t.Bytes() == 0 {
		return value, nil
	}
	return value, d.client.Download(transfer{from: buffer, to: value})
}

func (d *device) Close() (err error) {
	if d.client == nil {
		return nil
	}
	err = d.inputs.close()
	for _, copies := range d.variables {
		err = errors.Join(err, d.client.Release(copies...))
	}
	for _, executable := range d.compiled {
		err = errors.Join(err, executable.Close())
	}
	if leaked := d.client.Buffers(); leaked != 0 {
		err = errors.Join(err, fmt.Errorf("%d PJRT buffers were never released", leaked))
	}
	err = errors.Join(err, d.client.Close())
	heap.AddMapped(-d.mapped)
	*d = device{}
	return err
}
