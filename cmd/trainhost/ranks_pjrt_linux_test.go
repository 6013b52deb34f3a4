package main

import (
	"syscall"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestKillingARankOnPJRT(t *testing.T) {
	if !tooltest.Thorough() {
		t.Skip("it starts XLA six times; set TRAINHOST_TEST_THOROUGH=true")
	}
	tooltest.EachDebianMPI(t, func(t *testing.T, launcher tooltest.Launcher) {
		t.Parallel()
		message := map[string]string{"openmpi": "rank 1", "mpich": "BAD TERMINATION"}[launcher.Name]
		kill := func(l *launch) error { return l.signal(t, 1, syscall.SIGKILL) }
		ranks := pair{launcher: launcher, flags: []string{"--device", "pjrt:" + tooltest.PJRT(t)}}
		ranks.expectResumeAfter(t, kill, message, func() {})
	})
}
