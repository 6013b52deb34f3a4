package reference_test

import (
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/internal/devicetest"
	"github.com/trainhost/trainhost/devices/reference"
)

func TestSuite(t *testing.T) {
	devicetest.Run(t, func() (devices.Device, error) { return reference.New(), nil })
}
