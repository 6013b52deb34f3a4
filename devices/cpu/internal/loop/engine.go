package loop

import (
	"fmt"
	"os"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/jit"
)

// jitVariable names the environment variable that turns generated code off.
const jitVariable = "TRAINHOST_CPU_JIT"

// target is what a kernel's engines may use.
type target struct {
	level    isa.Level
	generate bool
}

func newTarget(level isa.Level) (target, error) {
	setting := os.Getenv(jitVariable)
	if setting != "" && setting != "on" && setting != "off" {
		return target{}, fmt.Errorf("%s is %q; set it to on or off, or leave it unset", jitVariable, setting)
	}
	return target{level, setting != "off"}, nil
}

func (t target) engine(body expr.Body) expr.Engine {
	if t.generate {
		if engine, ok := jit.New(body, t.level); ok {
			return engine
		}
	}
	return newInterpreter(body, t.level)
}

// NewEngine returns an engine for a kernel that cuts its own blocks. Close releases it.
func NewEngine(body expr.Body, level isa.Level) (expr.Engine, error) {
	t, err := newTarget(level)
	if err != nil {
		return nil, err
	}
	return t.engine(body.Simplify()), nil
}
