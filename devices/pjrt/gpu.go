package pjrt

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// connectGPUs opens only the cards that the replicas need, since the library makes a context on each one that it opens.
func connectGPUs(library *capiLibrary, config Config) (*capiClient, error) {
	options, err := allocatorOptions()
	if err != nil {
		return nil, err
	}
	// The library may be that of another maker, so NVIDIA's driver is only asked for advice.
	driver, driverErr := askCUDADriver()
	if driverErr == nil {
		if err := cudaWheelsOf(config.Library, config.PythonPath).check(driver); err != nil {
			return nil, err
		}
	}
	cards := ownCards(config, driver.cards)
	if len(cards) > 0 {
		options["visible_devices"] = cards
	}
	client, err := library.NewClient(options)
	switch {
	case err != nil && driverErr != nil:
		return nil, fmt.Errorf("%w (%w)", driverErr, err)
	case err == nil && driverErr == nil && len(client.Devices) < len(cards):
		err = fmt.Errorf("the job needs %d cards, and XLA has opened %d; a process keeps those of its first job, "+
			"so run the job with the most replicas first", len(cards), len(client.Devices))
		return nil, errors.Join(err, client.Close())
	}
	return client, err
}

// ownCards picks a card for each replica among so many, or 0 if that is unknown. Ranks take them in turn, and then start over.
// So every rank gets card 0 where a launcher shows each a single card.
func ownCards(config Config, cards int) []int64 {
	first := 0
	if config.LocalRank != nil {
		first = *config.LocalRank * config.Replicas
	}
	var own []int64
	for card := first; card < first+config.Replicas; card++ {
		if cards > 0 {
			own = append(own, int64(card%cards))
		} else {
			own = append(own, int64(card))
		}
	}
	slices.Sort(own)
	return slices.Compact(own)
}

// growthLimit is the share of a card that XLA may come to hold. cuDNN, NCCL and the driver allocate beside it.
const growthLimit float32 = 0.95

// allocatorOptions follows JAX's environment variables. Without them XLA takes memory as it needs it, and not 75% at once.
func allocatorOptions() (map[string]any, error) {
	preallocates := !slices.Contains([]string{"", "false", "False", "0"}, os.Getenv("XLA_PYTHON_CLIENT_PREALLOCATE"))
	options := map[string]any{"preallocate": preallocates}
	if !preallocates { // XLA's 75% would still be the limit
		options["memory_fraction"] = growthLimit
	}
	for _, variable := range []string{"XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"} { // the newer name wins
		text := os.Getenv(variable)
		if text == "" {
			continue
		}
		fraction, err := strconv.ParseFloat(text, 32)
		if err != nil || !(fraction > 0) || math.IsInf(fraction, 0) {
			return nil, fmt.Errorf("%s is %q, which is no share of a card's memory; give a number such as 0.5", variable, text)
		}
		options["memory_fraction"] = float32(fraction)
	}
	if allocator := os.Getenv("XLA_PYTHON_CLIENT_ALLOCATOR"); allocator != "" {
		options["allocator"] = strings.ToLower(allocator) // the library lists those it has if this is none of them
	}
	const collective = "XLA_PYTHON_CLIENT_COLLECTIVE_MEM_SIZE_MB"
	if text := os.Getenv(collective); text != "" {
		mebibytes, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("%s is %q; give a whole number of MiB", collective, text)
		}
		options["collective_memory_size"] = int64(mebibytes) << 20
	}
	return options, nil
}

// Either one rules out atomic sums. Which of them keeps XLA from choosing kernels by their times depends on its version.
const deterministicOps, excludeOtherOps = "xla_gpu_deterministic_ops", "xla_gpu_exclude_nondeterministic_ops"

var determinismOff = regexp.MustCompile(`--(` + deterministicOps + `|` + excludeOtherOps + `)=["']?(?i:false|0)`)

// gpuDebugOptions leaves out what the user has chosen in XLA_FLAGS.
func gpuDebugOptions(cudaToolkit string) map[string]any {
	options, flags := map[string]any{}, xlaFlags()
	if !determinismOff.MatchString(flags) {
		options[deterministicOps] = true
		options[excludeOtherOps] = true
	}
	// XLA's default is ./cuda_sdk_lib, so it would run a ptxas that came with a stranger's job.
	const dataDir = "xla_gpu_cuda_data_dir"
	if !strings.Contains(flags, "--"+dataDir) {
		options[dataDir] = cmp.Or(os.Getenv("CUDA_ROOT"), cudaToolkit, "/usr/local/cuda")
	}
	return options
}

// xlaFlags returns the user's flags. XLA_FLAGS has them, or else the name of a file that does.
func xlaFlags() string {
	flags := strings.TrimSpace(os.Getenv("XLA_FLAGS"))
	if flags == "" || strings.HasPrefix(flags, "-") {
		return flags
	}
	text, _ := os.ReadFile(flags) // XLA reports a file that cannot be read
	return string(text)
}
