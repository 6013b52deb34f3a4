package pluginbuild

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
)

// A tool is a program of a language's toolchain.
type tool struct {
	name string
	// install completes the sentence "install ...".
	install string
	env     []string
}

// missingError is a part of a toolchain that is not installed.
type missingError struct{ problem, install string }

func (e missingError) Error() string { return e.problem + "; install " + e.install }

func (missingError) Unwrap() error { return exec.ErrNotFound }

// run returns what the tool wrote to stdout. Its error shows what it wrote to stderr.
func (t tool) run(ctx context.Context, dir string, args ...string) ([]byte, error) {
	command := exec.CommandContext(ctx, t.name, args...)
	command.Dir = dir
	command.Env = append(command.Environ(), t.env...)
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	switch {
	case err == nil:
		return stdout, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return nil, missingError{fmt.Sprintf("the %s command is not on the PATH", t.name), t.install}
	case stderr.Len() == 0:
		return nil, fmt.Errorf("%s: %w", t.name, err)
	}
	return nil, fmt.Errorf("%s failed:\n%s", t.name, bytes.TrimSpace(stderr.Bytes()))
}
