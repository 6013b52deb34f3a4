package pjrt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// FindTPU returns the path of libtpu, from TPU_LIBRARY_PATH or the installed Python package, or "" if there is none.
func FindTPU(ctx context.Context) string {
	if path := os.Getenv("TPU_LIBRARY_PATH"); path != "" {
		return path
	}
	for folders := range pythonPaths(ctx) {
		if path := findIn(folders, filepath.Join("libtpu", "libtpu.so")); path != "" {
			return path
		}
	}
	return ""
}

// isLibtpu goes by the file's name, since the answer is needed before the library runs.
func isLibtpu(path string) bool { return strings.Contains(filepath.Base(path), "libtpu") }

// ErrNoTPU is the cause when libtpu is not loaded because the machine has no TPU.
var ErrNoTPU = errors.New("this machine has no TPU on its PCI bus; pass --device cpu to apply the same rules without one, " +
	"or set JAX_FORCE_TPU_INIT=1 if it has one of a new kind")

// prepareTPU comes before libtpu is loaded. Without a TPU, that asks Google Cloud's metadata server for one, and retries for minutes.
func prepareTPU(config Config) error {
	chips := countTPUChips()
	if _, isForced := os.LookupEnv("JAX_FORCE_TPU_INIT"); chips == 0 && !isForced {
		return ErrNoTPU
	}
	if config.LocalRank == nil || os.Getenv("TPU_VISIBLE_CHIPS") != "" || os.Getenv("TPU_VISIBLE_DEVICES") != "" {
		return nil
	}
	chip := *config.LocalRank
	switch {
	case config.Replicas > 1 && chip == 0: // it takes all chips
		return nil
	case config.Replicas > 1:
		return errors.New("a rank with several replicas takes all of its machine's TPU chips; " +
			"start one rank on each machine, or one for each chip with --replicas 1")
	case chips > 0 && chip >= chips:
		return fmt.Errorf("this machine has more ranks than its %d TPU chips, which ranks cannot share; start fewer on it", chips)
	}
	// libtpu has no option for this. It locks all chips for one process, unless the environment makes that a slice of one chip.
	return errors.Join(
		os.Setenv("TPU_VISIBLE_CHIPS", strconv.Itoa(chip)),
		os.Setenv("TPU_CHIPS_PER_PROCESS_BOUNDS", "1,1,1"),
		os.Setenv("TPU_PROCESS_BOUNDS", "1,1,1"),
	)
}

// pciDevices has a folder for each device. Tests name one of their own.
var pciDevices = "/sys/bus/pci/devices"

// countTPUChips looks for the ids of TPU v2 to 7x. Google's disks and network cards have the same vendor.
func countTPUChips() (chips int) {
	const google = "0x1ae0"
	models := []string{"0x0027", "0x0056", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076"}
	read := func(device, file string) string {
		text, _ := os.ReadFile(filepath.Join(pciDevices, device, file)) // what cannot be read is no TPU
		return strings.TrimSpace(string(text))
	}
	entries, _ := os.ReadDir(pciDevices) // other systems have no such folder, and no TPU
	for _, entry := range entries {
		if read(entry.Name(), "vendor") == google && slices.Contains(models, read(entry.Name(), "device")) {
			chips++
		}
	}
	return chips
}
