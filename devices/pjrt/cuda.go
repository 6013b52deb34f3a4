package pjrt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"github.com/trainhost/trainhost/devices/internal/native"
)

// cudaRelease is a major version of CUDA that JAX has wheels for.
type cudaRelease struct {
	major int
	// toolkit is the folder with bin/ptxas and nvvm/libdevice.
	toolkit string
	// libraries are those that our programs call, each after those that it needs.
	libraries []nvidiaLibrary
}

// nvidiaLibrary is at nvidia/WHEEL/lib/FILE among Python's packages, unless the system has it.
type nvidiaLibrary struct {
	wheel, file string
	// isOptional marks those that only some programs need.
	isOptional bool
}

// cudaReleases has the newest first.
var cudaReleases = []cudaRelease{
	{major: 13, toolkit: "nvidia/cu13", libraries: []nvidiaLibrary{
		{wheel: "cu13", file: "libcudart.so.13"},
		{wheel: "cu13", file: "libnvrtc.so.13", isOptional: true},
		{wheel: "cu13", file: "libcublasLt.so.13"},
		{wheel: "cu13", file: "libcublas.so.13"},
		{wheel: "nccl", file: "libnccl.so.2", isOptional: true},
		{wheel: "cudnn", file: "libcudnn.so.9"},
	}},
	{major: 12, toolkit: "nvidia/cuda_nvcc", libraries: []nvidiaLibrary{
		{wheel: "cuda_runtime", file: "libcudart.so.12"},
		{wheel: "cuda_nvrtc", file: "libnvrtc.so.12", isOptional: true},
		{wheel: "cublas", file: "libcublasLt.so.12"},
		{wheel: "cublas", file: "libcublas.so.12"},
		{wheel: "nccl", file: "libnccl.so.2", isOptional: true},
		{wheel: "cudnn", file: "libcudnn.so.9"},
	}},
}

// plugin is the path of XLA's library among Python's packages.
func (r cudaRelease) plugin() string {
	return filepath.Join("jax_plugins", fmt.Sprint("xla_cuda", r.major), "xla_cuda_plugin.so")
}

func installAdvice(major int) string { return fmt.Sprintf(`run pip install "jax[cuda%d]"`, major) }

// FindCUDA returns the library of the JAX that Python has, and where its NVIDIA libraries may be.
// The error says what the machine lacks: JAX, a driver or a card.
func FindCUDA(ctx context.Context) (Config, error) {
	hung := fmt.Errorf("NVIDIA's driver has not answered in %v; see what nvidia-smi says", StartTime)
	driverCtx, cancel := native.WithTimeout(ctx, StartTime, hung)
	defer cancel()
	driver, driverErr := unlessAbandoned(driverCtx, askCUDADriver, func(cudaDriver) {})
	if driverCtx.Err() != nil {
		return Config{}, context.Cause(driverCtx)
	}
	// The newest release that the driver can run comes first. With one that it cannot, opening says so.
	releases := slices.Clone(cudaReleases)
	if driver.major < releases[0].major {
		slices.Reverse(releases)
	}
	for folders := range pythonPaths(ctx) {
		for _, release := range releases {
			if library := findIn(folders, release.plugin()); library != "" {
				return Config{Library: library, PythonPath: folders}, driverErr
			}
		}
	}
	missing := fmt.Errorf("neither python3 nor python has JAX for CUDA; %s, or activate the environment that has it",
		installAdvice(releases[0].major))
	if driverErr != nil {
		return Config{}, fmt.Errorf("%w; and %w", driverErr, missing)
	}
	return Config{}, missing
}

// cudaWheels is where JAX's library has NVIDIA's packages. It is empty for any other library.
type cudaWheels struct {
	release cudaRelease
	folders []string
}

func cudaWheelsOf(library string, pythonPath []string) cudaWheels {
	library, _ = filepath.Abs(library) // a library whose path is unknown does not load
	for _, release := range cudaReleases {
		if packages, found := strings.CutSuffix(library, string(filepath.Separator)+release.plugin()); found {
			return cudaWheels{release: release, folders: slices.Concat([]string{packages}, pythonPath)}
		}
	}
	return cudaWheels{}
}

// preload loads the packages' libraries. XLA and cuDNN ask for them by name alone, and then get these copies.
func (w cudaWheels) preload() {
	for _, library := range w.release.libraries {
		if path := findIn(w.folders, filepath.Join("nvidia", library.wheel, "lib", library.file)); path != "" {
			_, _ = native.Open(path, false) // the system may have one that works, and check reports it if not
		}
	}
}

// toolkit returns the folder of the package with ptxas, or "".
func (w cudaWheels) toolkit() string {
	if ptxas := findIn(w.folders, filepath.Join(w.release.toolkit, "bin", "ptxas")); ptxas != "" {
		return filepath.Dir(filepath.Dir(ptxas))
	}
	return ""
}

// check finds what XLA would report only at the first step, and in terms of its own.
func (w cudaWheels) check(driver cudaDriver) error {
	if driver.major < w.release.major {
		oldest := cudaReleases[len(cudaReleases)-1].major
		if driver.major < oldest {
			return fmt.Errorf("NVIDIA's driver runs CUDA %d, and JAX needs %d or later; update the driver", driver.major, oldest)
		}
		return fmt.Errorf("it is built for CUDA %d, and NVIDIA's driver runs only CUDA %d; update the driver, or %s",
			w.release.major, driver.major, installAdvice(driver.major))
	}
	for _, library := range w.release.libraries {
		if library.isOptional {
			continue
		}
		if _, err := native.Open(library.file, false); err != nil {
			return fmt.Errorf("it needs NVIDIA's %s (%w); %s, or add its folder to LD_LIBRARY_PATH",
				library.file, err, installAdvice(w.release.major))
		}
	}
	return nil
}

// cudaDriverLibrary comes with NVIDIA's driver. Tests name a mock.
var cudaDriverLibrary = "libcuda.so.1"

// cudaDriver is what the driver says of itself.
type cudaDriver struct {
	// major is the newest version of CUDA that it runs.
	major int
	// cards counts those that CUDA_VISIBLE_DEVICES leaves.
	cards int
}

// askCUDADriver fails unless there is a card. It makes no context on any.
func askCUDADriver() (cudaDriver, error) {
	if native.Supported != nil {
		return cudaDriver{}, native.Supported
	}
	library, err := native.Open(cudaDriverLibrary, false)
	if err != nil {
		return cudaDriver{}, fmt.Errorf("there is no NVIDIA driver, as %s does not load; install one, or start the container "+
			"with --gpus all, until nvidia-smi lists a card", cudaDriverLibrary)
	}
	functions := map[string]uintptr{}
	for _, name := range []string{"cuDriverGetVersion", "cuInit", "cuDeviceGetCount"} {
		if functions[name], err = native.Symbol(library, name); err != nil {
			return cudaDriver{}, fmt.Errorf("NVIDIA's driver is damaged: %w; install it again", err)
		}
	}
	const success, noDevice = 0, 100 // CUresult
	var version, cards int32
	native.Call(functions["cuDriverGetVersion"], uintptr(unsafe.Pointer(&version))) // it fails only for a nil pointer
	status := int32(native.Call(functions["cuInit"], 0))
	if status == success {
		status = int32(native.Call(functions["cuDeviceGetCount"], uintptr(unsafe.Pointer(&cards))))
	}
	driver := cudaDriver{major: int(version) / 1000, cards: int(cards)}
	visible, isRestricted := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	switch {
	case status != success && status != noDevice:
		return driver, fmt.Errorf("NVIDIA's driver does not start, with CUDA error %d; see what nvidia-smi says, "+
			"and restart the machine if the driver was updated", status)
	case cards > 0:
		return driver, nil
	case isRestricted:
		return driver, fmt.Errorf("NVIDIA's driver sees no card, and CUDA_VISIBLE_DEVICES is %q; name a card there, or unset it", visible)
	}
	return driver, errors.New("NVIDIA's driver sees no card; use a machine or an allocation in which nvidia-smi lists one")
}
