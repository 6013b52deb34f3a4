package tooltest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
	// IsOpenMPI is false for Hydra, the launcher of MPICH and its relatives.
	IsOpenMPI bool
	// Args and Env pin it to loopback and shared memory.
	Args, Env []string
	// Outer is a command that goes before it.
	Outer []string

	// homeVariable names the environment variable with its prefix. Debian's have none.
	homeVariable string
}

var (
	openMPIArgs = []string{"--allow-run-as-root", "--oversubscribe", "--bind-to", "none"}
	hydraArgs   = []string{"-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo"}
	// ownNetwork has nothing but loopback, for launchers that cannot be told to keep to it.
	ownNetwork = []string{"unshare", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}
)

var debianLaunchers = []Launcher{
	{Name: "openmpi", IsOpenMPI: true, Args: openMPIArgs, Env: []string{
		"OMPI_MCA_plm=isolated", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader", "OMPI_MCA_btl_vader_single_copy_mechanism=none",
		"OMPI_MCA_oob_tcp_if_include=lo", "PMIX_MCA_ptl_tcp_if_include=lo",
	}},
	{Name: "mpich", Args: hydraArgs, Env: []string{"UCX_TLS=self,posix"}},
}

var condaLaunchers = []Launcher{
	{
		Name: "openmpi5", IsOpenMPI: true, Args: openMPIArgs, Env: []string{"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,sm"},
		Outer: ownNetwork, homeVariable: "TRAINHOST_TEST_OPENMPI5",
	},
	{Name: "mvapich", Args: hydraArgs, Outer: ownNetwork, homeVariable: "TRAINHOST_TEST_MVAPICH"},
}

// EachMPI runs a subtest for Debian's Open MPI 4 and MPICH, and in a thorough test for Open MPI 5 and MVAPICH too.
func EachMPI(t *testing.T, test func(t *testing.T, launcher Launcher)) {
	launchers := debianLaunchers
	if Thorough() {
		launchers = slices.Concat(launchers, condaLaunchers)
	}
	eachOf(t, launchers, test)
}

// EachDebianMPI is EachMPI for a slow test whose outcome hardly depends on the library.
func EachDebianMPI(t *testing.T, test func(t *testing.T, launcher Launcher)) {
	eachOf(t, debianLaunchers, test)
}

func eachOf(t *testing.T, launchers []Launcher, test func(t *testing.T, launcher Launcher)) {
	for _, launcher := range launchers {
		t.Run(launcher.Name, func(t *testing.T) {
			Need(t, launcher.Program(t, "mpirun"))
			if launcher.Outer != nil {
				probe := exec.CommandContext(t.Context(), launcher.Outer[0], slices.Concat(launcher.Outer[1:], []string{"true"})...)
				if output, err := probe.CombinedOutput(); err != nil {
					Missing(t, fmt.Sprintf("cannot make a network namespace, which takes root: %v %s", err, output))
				}
			}
			test(t, launcher)
		})
	}
}

// Home returns the prefix of an installation that an environment variable names, or ends the test.
func Home(t testing.TB, variable string) string {
	t.Helper()
	home := os.Getenv(variable)
	if home == "" {
		Missing(t, variable+" does not name the prefix of that MPI, as .ci/install has it")
	}
	return home
}

// Program returns one of the programs that come with the launcher.
func (l Launcher) Program(t testing.TB, name string) string {
	if l.homeVariable == "" {
		return name + "." + l.Name
	}
	return filepath.Join(Home(t, l.homeVariable), "bin", name)
}

// Command returns the command that runs a program on that many ranks, and is stopped after a minute.
func (l Launcher) Command(t *testing.T, ranks int, program ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), launchTimeLimit)
	t.Cleanup(cancel)
	words := slices.Concat(l.Outer, []string{l.Program(t, "mpirun")}, l.Args, []string{"-n", strconv.Itoa(ranks)}, program)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Env = slices.Concat(os.Environ(), l.Env, []string{RankVariable + "=true"})
	// A launcher that is killed outright leaves its ranks behind.
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	return cmd
}
