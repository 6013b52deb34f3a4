package tooltest

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// RankVariable is set in the processes that a Launcher starts, so that a test can run its own binary.
const RankVariable = "TRAINHOST_TEST_RANK"

const launchTimeLimit = time.Minute

// Launcher is an mpirun.
type Launcher struct {
	Name string
	// Args and Env pin it to loopback and shared memory.
	Args, Env []string
}

// EachMPI runs a subtest for each of Debian's launchers.
func EachMPI(t *testing.T, test func(t *testing.T, launcher Launcher)) {
	for _, launcher := range []Launcher{
		{"openmpi", []string{"--allow-run-as-root", "--oversubscribe", "--bind-to", "none"}, []string{
			"OMPI_MCA_plm=isolated", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader", "OMPI_MCA_btl_vader_single_copy_mechanism=none",
			"OMPI_MCA_oob_tcp_if_include=lo", "PMIX_MCA_ptl_tcp_if_include=lo",
		}},
		{"mpich", []string{"-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo"}, []string{"UCX_TLS=self,posix"}},
	} {
		t.Run(launcher.Name, func(t *testing.T) {
			Need(t, "mpirun."+launcher.Name)
			test(t, launcher)
		})
	}
}

// Command returns the command that runs a program on that many ranks, and is stopped after a minute.
func (l Launcher) Command(t *testing.T, ranks int, program ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), launchTimeLimit)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "mpirun."+l.Name, slices.Concat(l.Args, []string{"-n", strconv.Itoa(ranks)}, program)...)
	cmd.Env = slices.Concat(os.Environ(), l.Env, []string{RankVariable + "=true"})
	// A launcher that is killed outright leaves its ranks behind.
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	return cmd
}
