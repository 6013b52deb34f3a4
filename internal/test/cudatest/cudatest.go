// Package cudatest has XLA's CUDA library compile a test's programs for an H100, which needs no card.
package cudatest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/pjrt"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// Everything reports whether to compile all cases, which takes many minutes, and not a few.
func Everything() bool { return os.Getenv("TRAINHOST_TEST_CUDA_ALL") == "true" }

// Open ends the test unless it is a thorough one that has the library.
func Open(t testing.TB) *pjrt.H100 {
	t.Helper()
	if !tooltest.Thorough() && !Everything() {
		t.Skip("neither TRAINHOST_TEST_THOROUGH nor TRAINHOST_TEST_CUDA_ALL is true")
	}
	card, err := pjrt.NewH100(tooltest.CUDA(t))
	tooltest.Check(t, err)
	t.Cleanup(func() { tooltest.Check(t, card.Close()) })
	return card
}

// Compile returns the instructions of a program's optimized modules, which must pass Inspect.
func Compile(card *pjrt.H100, p devices.Program) ([]Instruction, error) {
	modules, err := card.Compile(p)
	if err != nil {
		return nil, err
	}
	var all []Instruction
	for _, module := range modules {
		instructions, err := Inspect(module)
		if err != nil {
			return nil, err
		}
		all = append(all, instructions...)
	}
	return all, nil
}

// Inspect returns a module's instructions. It is an error if XLA has added a loop or a sort, its slow ways to a deterministic scatter.
func Inspect(module pjrt.Module) ([]Instruction, error) {
	instructions, err := Instructions(module.Optimized)
	for _, instruction := range instructions {
		op := instruction.Op
		if (op == "while" || op == "sort") && !strings.Contains(module.StableHLO, "stablehlo."+op) {
			return nil, fmt.Errorf("XLA has added a %s that the program does not have", op)
		}
	}
	return instructions, err
}

// Device runs programs on another device, once they have compiled for the card.
type Device struct {
	devices.Device
	Card *pjrt.H100
	// Instructions has those of all programs so far.
	Instructions []Instruction
}

// Compile fails if either device refuses the program.
func (d *Device) Compile(p devices.Program) (devices.Executable, error) {
	instructions, err := Compile(d.Card, p)
	if err != nil {
		return nil, err
	}
	d.Instructions = append(d.Instructions, instructions...)
	return d.Device.Compile(p)
}
