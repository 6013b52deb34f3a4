package pjrt

import (
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// setenv takes words of the form NAME=VALUE.
func setenv(t *testing.T, settings string) {
	t.Helper()
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
}

func TestGPUOptions(t *testing.T) {
	m := newGPUMock(t, "gpu.so")
	const growing = "memory_fraction=0.95 preallocate=false"
	for _, c := range []struct {
		name, env string
		config    Config
		want      string
	}{
		{"all cards", "MOCK_CARDS=4", Config{}, growing},
		{"only those in use", "MOCK_CARDS=4", Config{Replicas: 2}, growing + " visible_devices=[0][1]"},
		{"a rank", "MOCK_CARDS=4", Config{LocalRank: new(3)}, growing + " visible_devices=[3]"},
		{"a rank with replicas", "MOCK_CARDS=4", Config{LocalRank: new(1), Replicas: 2}, growing + " visible_devices=[2][3]"},
		{"a rank that is shown one card", "MOCK_CARDS=1", Config{LocalRank: new(3)}, growing + " visible_devices=[0]"},
		{"JAX's default", "XLA_PYTHON_CLIENT_PREALLOCATE=true", Config{}, "preallocate=true"},
		{"the old name of the share", "XLA_PYTHON_CLIENT_MEM_FRACTION=.3", Config{}, "memory_fraction=0.30 preallocate=false"},
		{
			"the other variables", "XLA_CLIENT_MEM_FRACTION=0.5 XLA_PYTHON_CLIENT_ALLOCATOR=BFC XLA_PYTHON_CLIENT_COLLECTIVE_MEM_SIZE_MB=2",
			Config{}, "allocator=bfc collective_memory_size=2097152 memory_fraction=0.50 preallocate=false",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			setenv(t, c.env)
			c.config.Library = m.library
			d, _, err := New(c.config)
			must(t, err)
			must(t, d.Close())
			if got := strings.NewReplacer("initialize ", "", "option ", "", " destroy", "").Replace(m.calls()); got != c.want {
				t.Errorf("got the options %q, want %q", got, c.want)
			}
		})
	}
	for env, want := range map[string]string{
		"XLA_CLIENT_MEM_FRACTION=half":                `XLA_CLIENT_MEM_FRACTION is "half"`,
		"XLA_PYTHON_CLIENT_MEM_FRACTION=nan":          "give a number such as 0.5",
		"XLA_PYTHON_CLIENT_COLLECTIVE_MEM_SIZE_MB=-1": "a whole number of MiB",
		"MOCK_CARDS=2": "the job needs 3, one for each replica, and the PJRT library has 2 (cuda)",
	} {
		t.Run(env, func(t *testing.T) {
			setenv(t, env)
			_, _, err := New(Config{Library: m.library, Replicas: 3})
			mustMention(t, err, want)
		})
	}
}

func TestALaterJobCannotOpenMoreCards(t *testing.T) {
	m := newGPUMock(t, "gpu.so")
	setenv(t, "MOCK_CARDS=4 MOCK_KEEP_CARDS=1")
	m.open(Config{Replicas: 2})
	m.open(Config{Replicas: 1})
	_, _, err := New(Config{Library: m.library, Replicas: 3})
	mustMention(t, err, "the job needs 3 cards, and XLA has opened 2", "most replicas first")
}

// Kernels that are chosen by their times may differ between two ranks with the same cards.
func TestOnlyDeterministicProgramsRoundAlike(t *testing.T) {
	m := newGPUMock(t, "gpu.so")
	for flags, want := range map[string]bool{
		"":                                  true,
		"--xla_gpu_deterministic_ops=true":  true,
		"--xla_gpu_deterministic_ops=false": false,
		`--xla_gpu_exclude_nondeterministic_ops="0"`: false,
	} {
		first, second := newScaler(t, m.open(Config{})), newScaler(t, m.open(Config{}))
		t.Setenv("XLA_FLAGS", flags)
		if got := first.Plan().Rounding == second.Plan().Rounding; got != want {
			t.Errorf("with XLA_FLAGS=%s, two devices round alike: %v", flags, got)
		}
		if got := gpuDebugOptions("")["xla_gpu_exclude_nondeterministic_ops"] == true; got != want {
			t.Errorf("with XLA_FLAGS=%s, determinism is asked for: %v", flags, got)
		}
	}
}

func TestAGPUCompilesDeterministicOps(t *testing.T) {
	m := newGPUMock(t, "gpu.so")
	newScaler(t, m.open(Config{}))
	compiled := m.calls()
	for name, value := range map[string]any{
		"xla_gpu_deterministic_ops": true, "xla_gpu_exclude_nondeterministic_ops": true, "xla_gpu_cuda_data_dir": "/usr/local/cuda",
	} {
		if !strings.Contains(compiled, hex.EncodeToString(protoOverrides(map[string]any{name: value}))) {
			t.Errorf("the compiler was not given %s=%v", name, value)
		}
	}
	if flags, isSet := os.LookupEnv("XLA_FLAGS"); isSet {
		t.Errorf("XLA_FLAGS became %q", flags)
	}

	const own = "--xla_gpu_deterministic_ops=false --xla_gpu_cuda_data_dir=/opt/cuda"
	file := filepath.Join(t.TempDir(), "flags")
	writeFile(t, file, own)
	for _, flags := range []string{own, file} {
		t.Setenv("XLA_FLAGS", flags)
		if options := gpuDebugOptions(""); len(options) > 0 {
			t.Errorf("%v would outrank XLA_FLAGS=%s", options, flags)
		}
	}
}

// pythonWith leaves only a python3 on the PATH, which has the packages in those folders and no others.
func pythonWith(t *testing.T, folders ...string) {
	t.Helper()
	tooltest.Need(t, "python3")
	python, err := exec.CommandContext(t.Context(), "python3", "-c", "import sys; print(sys.executable, end='')").Output()
	must(t, err)
	bin := t.TempDir()
	must(t, os.WriteFile(filepath.Join(bin, "python3"), []byte("#!/bin/sh\nexec '"+string(python)+"' -S \"$@\"\n"), 0o755))
	t.Setenv("PATH", bin)
	t.Setenv("PYTHONPATH", strings.Join(folders, string(filepath.ListSeparator)))
}

func TestFindCUDA(t *testing.T) {
	newGPUMock(t, "driver.so")
	site := t.TempDir()
	cuda12 := filepath.Join(site, "jax_plugins/xla_cuda12/xla_cuda_plugin.so")
	cuda13 := filepath.Join(site, "jax_plugins/xla_cuda13/xla_cuda_plugin.so")
	writeFile(t, cuda12, "")
	writeFile(t, cuda13, "")
	t.Chdir(site)
	pythonWith(t)
	t.Setenv("MOCK_DRIVER", "13000")
	_, err := FindCUDA(t.Context())
	mustMention(t, err, `neither python3 nor python has JAX for CUDA; run pip install "jax[cuda13]"`)

	t.Setenv("PYTHONPATH", site)
	for driver, want := range map[string]string{"12020": cuda12, "13010": cuda13, "14000": cuda13} {
		t.Setenv("MOCK_DRIVER", driver)
		if config, err := FindCUDA(t.Context()); err != nil || config.Library != want {
			t.Errorf("with the driver %s, got %q and %v, want %q", driver, config.Library, err, want)
		}
	}
	for env, want := range map[string]string{
		"MOCK_CARDS=0":                        "sees no card; use a machine",
		"MOCK_CARDS=0 CUDA_VISIBLE_DEVICES=9": `sees no card, and CUDA_VISIBLE_DEVICES is "9"`,
		"MOCK_INIT_ERROR=803":                 "does not start, with CUDA error 803",
	} {
		t.Run(env, func(t *testing.T) {
			setenv(t, env)
			_, err := FindCUDA(t.Context())
			mustMention(t, err, want)
		})
	}
	substitute(t, &cudaDriverLibrary, filepath.Join(site, "absent.so"))
	_, err = FindCUDA(t.Context())
	mustMention(t, err, "there is no NVIDIA driver")
}

func TestNVIDIAsLibrariesComeFromPythonsPackages(t *testing.T) {
	// A release of the test's own, since a library stays loaded under its name.
	release := cudaRelease{major: 99, toolkit: "nvidia/nvcc", libraries: []nvidiaLibrary{
		{wheel: "absent", file: "libabsent.so.1", isOptional: true},
		{wheel: "blas", file: filepath.Base(filepath.Dir(t.TempDir())) + ".so.1"},
	}}
	released := cudaReleases
	cudaReleases = append([]cudaRelease{release}, released...)
	t.Cleanup(func() { cudaReleases = released })
	m, needed := newGPUMock(t, release.plugin()), release.libraries[1].file

	_, _, err := New(Config{Library: m.library})
	mustMention(t, err, `built for CUDA 99, and NVIDIA's driver runs only CUDA 12; update the driver, or run pip install "jax[cuda12]"`)
	t.Setenv("MOCK_DRIVER", "99000")
	_, _, err = New(Config{Library: m.library})
	mustMention(t, err, "it needs NVIDIA's "+needed, `pip install "jax[cuda99]"`)

	blas := newMock(t, "nvidia/blas/lib/"+needed, "-Wl,-soname,"+needed)
	otherSite := filepath.Dir(blas.log)
	writeFile(t, filepath.Join(otherSite, "nvidia/nvcc/bin/ptxas"), "")
	d := m.open(Config{PythonPath: []string{otherSite}})
	if got := d.client.library.debugOptions()["xla_gpu_cuda_data_dir"]; got != filepath.Join(otherSite, "nvidia/nvcc") {
		t.Errorf("XLA would look for ptxas in %v", got)
	}
}
