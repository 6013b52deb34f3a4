package cpu_test

import (
	"fmt"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/internal/devicetest"
)

func TestDevice(t *testing.T) {
	for i, level := range isa.Available() {
		for _, threads := range []int{1, 2 + i} {
			t.Run(fmt.Sprintf("%v/threads=%d", level, threads), func(t *testing.T) {
				t.Setenv(isa.Variable, level.String())
				devicetest.Run(t, func() (devices.Device, error) { return cpu.New(cpu.Config{Threads: threads}) })
			})
		}
	}
}
