// Package tooltest is for tests that need a program besides Go, or a pinned listing.
// Without the program they skip, unless CI=true: then they fail.
package tooltest

import (
	"errors"
	"os"
	"os/exec"
	"testing"
)

// Need ends the test unless all the programs are on the PATH.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		_, err := exec.LookPath(program)
		Check(t, err)
	}
}

// Check ends the test if err is not nil. An error that matches exec.ErrNotFound, as that of a
// plugin's build may, counts as a missing program.
func Check(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, exec.ErrNotFound) {
		Missing(t, err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Missing ends the test for want of a program.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// PJRT returns the path of XLA's CPU library, or ends the test.
func PJRT(t testing.TB) string {
	t.Helper()
	path := os.Getenv("TRAINHOST_TEST_PJRT")
	if path == "" {
		Missing(t, "TRAINHOST_TEST_PJRT does not name xla_cpu_pjrt.so, from the Python package xla-cpu-pjrt")
	}
	return path
}

// CUDA returns the path of XLA's CUDA library, or ends the test. There may be no card for it.
func CUDA(t testing.TB) string {
	t.Helper()
	path := os.Getenv("TRAINHOST_TEST_CUDA")
	if path == "" {
		Missing(t, "TRAINHOST_TEST_CUDA does not name xla_cuda_plugin.so, from the Python package jax-cuda12-pjrt")
	}
	return path
}

// NeedThorough skips a test that is too slow for every run. CI runs it.
func NeedThorough(t testing.TB) {
	t.Helper()
	if !Thorough() {
		t.Skip("TRAINHOST_TEST_THOROUGH is not true")
	}
}

// Thorough reports whether tests that take minutes, such as those on XLA or of every SDK, should run in full.
func Thorough() bool { return os.Getenv("TRAINHOST_TEST_THOROUGH") == "true" && !testing.Short() }
