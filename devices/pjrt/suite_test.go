package pjrt_test

import (
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/internal/devicetest"
	"github.com/trainhost/trainhost/devices/pjrt"
	"github.com/trainhost/trainhost/internal/tooltest"
)

func TestDevice(t *testing.T) {
	library := tooltest.PJRT(t)
	devicetest.Run(t, func() (devices.Device, error) {
		device, _, err := pjrt.New(pjrt.Config{Library: library, Replicas: 3})
		return device, err
	})
}
