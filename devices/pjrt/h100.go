package pjrt

import (
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/pjrt/internal/attention"
)

// h100 describes an H100 SXM to XLA's compiler, as a GpuTargetConfigProto.
const h100 = `
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  l2_cache_size: 52428800 device_memory_size: 84942979072 memory_bandwidth: 3352320000000
}`

// H100 compiles programs as a run on a machine with eight such cards would, and needs none. It serves the project's checks.
type H100 struct {
	topology *capiTopology
	known    map[string][]byte // by text
}

// Module is a program that has been compiled for an H100.
type Module struct {
	StableHLO string
	// Optimized is XLA's HloModuleProtoWithConfig.
	Optimized []byte
}

// NewH100 loads XLA's CUDA library.
func NewH100(library string) (*H100, error) {
	loaded, err := load(library, nil)
	if err != nil {
		return nil, fmt.Errorf("cannot load the PJRT library %s: %w", library, err)
	}
	topology, err := loaded.NewTopology(map[string]any{"target_config": h100, "topology": "1x1x8"})
	if err != nil {
		return nil, fmt.Errorf("%s cannot compile for an H100: %w", library, err)
	}
	return &H100{topology: topology, known: map[string][]byte{}}, nil
}

// Compile returns the modules of a program. With fused attention it has two forms, as a run may fall back to plain ops.
func (h *H100) Compile(p devices.Program) ([]Module, error) {
	plain, err := h.compile(p)
	if err != nil {
		return nil, err
	}
	fused, changed, err := fuseAttention(p, func(attention.Kernel) bool { return true })
	if !changed {
		return plain, err
	}
	modules, err := h.compile(fused)
	return append(plain, modules...), err
}

func (h *H100) compile(p devices.Program) ([]Module, error) {
	teams, _, err := gpuTarget.plan(p)
	if err != nil {
		return nil, err
	}
	var modules []Module
	for s := range programsOf(teams) {
		text := s.program.Text
		if h.known[text] == nil {
			h.known[text], err = h.topology.Compile(text, s.Replicas)
			if err != nil {
				return nil, errors.Join(errors.New("XLA cannot compile the step for an H100"), err)
			}
		}
		modules = append(modules, Module{StableHLO: text, Optimized: h.known[text]})
	}
	return modules, nil
}

// Close releases the library's description of the cards.
func (h *H100) Close() error { return h.topology.Close() }
