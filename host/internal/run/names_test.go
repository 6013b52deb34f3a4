package run

import (
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/strategies"
)

func TestEveryStrategyOfAJobFileExists(t *testing.T) {
	for _, name := range job.StrategyNames() {
		if _, err := strategies.New(strategies.Config{Name: name, Replicas: 1, Device: reference.New()}); err != nil {
			t.Error(err)
		}
	}
}

func TestEveryDeviceOfAJobFileOpens(t *testing.T) {
	t.Setenv("PATH", "") // no Python, and so no JAX
	for _, name := range job.DeviceNames {
		env := Environment{PJRTLibrary: "missing.so"}
		device, _, err := openDevice(t.Context(), job.Strategy{Device: name}, env, notices{zap.NewNop()})
		switch {
		case name == "pjrt":
			if err == nil || !strings.Contains(err.Error(), "missing.so") {
				t.Errorf("pjrt did not try its library: %v", err)
			}
		case name == "cuda":
			if err == nil || !strings.Contains(err.Error(), "has JAX for CUDA") {
				t.Errorf("cuda did not look for JAX: %v", err)
			}
		case err != nil:
			t.Errorf("%s: %v", name, err)
		default:
			if device.Name() != name {
				t.Errorf("%s opened %s", name, device.Name())
			}
			device.Close()
		}
	}
}
