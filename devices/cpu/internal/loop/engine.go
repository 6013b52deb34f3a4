package loop

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/block"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/tiled"
)

func newEngine(body block.Body, level isa.Level) block.Engine { return tiled.New(body, level) }
