package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// processWith has the process group 100.
func processWith(environment string) process {
	return process{group: 100, getenv: func(name string) string {
		_, rest, _ := strings.Cut(" "+environment, " "+name+"=")
		value, _, _ := strings.Cut(rest, " ")
		return value
	}}
}

func TestDetectLaunch(t *testing.T) {
	if runtime.GOOS == "darwin" {
		t.Skip("the libraries have other names")
	}
	const pty = "SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=9 "
	const shell = pty + "SLURM_PROCID=0 SLURM_TASK_PID=99 "
	for _, c := range []struct{ name, environment, want string }{
		{"sbatch", "SLURM_NTASKS=8 SLURM_PROCID=0", "alone"},
		{"PBS and LSF", "PBS_NP=8 LSB_DJOB_NUMPROC=8 CRAY_MPICH_DIR=/cray FLUX_URI=local", "alone"},
		{"salloc", "SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.1.2 PALS_RANKID=0", "1 libmpi.so.40"},
		{"a shell of srun", shell, "alone"},
		{"a shell of srun --mpi=pmi2", shell + "PMI_SIZE=4", "alone"},
		{"a shell of srun --mpi=pmix", shell + "PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.1.2", "alone"},
		{"Hydra in such a shell", shell + "PMI_SIZE=2 MPI_LOCALNRANKS=2", "2 libmpi.so.12"},
		{"Open MPI in such a shell", shell + "OMPI_COMM_WORLD_SIZE=2", "2 libmpi.so.40"},
		{"srun --pty", pty + "SLURM_PROCID=0 SLURM_TASK_PID=100", "4 libmpi.so.12"},
		{"another task of srun --pty", pty + "SLURM_PROCID=1 SLURM_TASK_PID=99", "4 libmpi.so.12"},
		{"srun --mpi=pmix", "SLURM_STEP_NUM_TASKS=2 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.1.2", "2 libmpi.so.40"},
		{"srun on a Cray", "SLURM_STEP_NUM_TASKS=2 PALS_RANKID=0 CRAY_MPICH_DIR=/cray", "2 /cray/lib/libmpi.so"},
		{"Open MPI under Slurm", "OMPI_COMM_WORLD_SIZE=4 SLURM_STEP_NUM_TASKS=2 CRAY_MPICH_DIR=/cray", "4 libmpi.so.40"},
		{"prterun under Slurm", "PMIX_RANK=0 PMIX_NAMESPACE=prterun-a@1 SLURM_STEP_NUM_TASKS=1", "1+ libmpi.so.40"},
		{"Hydra under Slurm", "PMI_SIZE=4 SLURM_STEP_NUM_TASKS=2", "4 libmpi.so.12"},
		{"Hydra with -pmi-port", "PMI_ID=0 PMI_PORT=a:1 MPI_LOCALNRANKS=2 SLURM_STEP_NUM_TASKS=1", "2+ libmpi.so.12"},
		{"mpirun_rsh", "MPIRUN_NPROCS=3 PMI_ID=1", "3 libmpi.so.12"},
		{"jsrun", "JSM_NAMESPACE_SIZE=6 PMIX_RANK=0", "6 libmpi_ibm.so.3"},
		{"Flux", "FLUX_JOB_SIZE=5 SLURM_STEP_NUM_TASKS=1", "5 libmpi.so.12"},
		{"PALS", "PALS_RANKID=4 PALS_LOCAL_SIZE=2", "5+ libmpi.so.12"},
		{"aprun", "ALPS_APP_PE=0", "1+ libmpi.so.12"},
		{"any PMI", "PMI_RANK=1", "2+ libmpi.so.12"},
		{"MPT", "MPI_ENVIRONMENT=a MPI_SHEPHERD=true MPT_MPI_RANK=2", "3+ libmpi.so"},
		{"MPT that forks", "MPI_ENVIRONMENT=a MPI_SHEPHERD=false", "export MPI_SHEPHERD=true"},
		{"MPT's variable in a plain run", "MPI_ENVIRONMENT=a", "TRAINHOST_MPI=none"},
		{"a family", "PMI_SIZE=3 TRAINHOST_MPI=openmpi", "3 libmpi.so.40"},
		{"a path", "PMI_SIZE=3 TRAINHOST_MPI=/opt/libmpi.so", "3 /opt/libmpi.so"},
		{"none", "PMI_SIZE=3 TRAINHOST_MPI=none", "alone"},
	} {
		l, err := detectLaunch(processWith(c.environment))
		got := "alone"
		switch {
		case errors.Is(err, ErrNoLauncher):
		case err != nil && strings.Contains(err.Error(), c.want):
			continue
		case err != nil:
			got = err.Error()
		case l.isExact:
			got = fmt.Sprintf("%d %s", l.ranks, filepath.ToSlash(l.libraries[0]))
		default:
			got = fmt.Sprintf("%d+ %s", l.ranks, l.libraries[0])
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestLauncherLibraryComesFirst(t *testing.T) {
	p := processWith("PMI_SIZE=2")
	p.launcherLibraries = t.TempDir()
	own := filepath.Join(p.launcherLibraries, mpichNames[1])
	tooltest.Check(t, os.WriteFile(own, nil, 0o666))
	if l, err := detectLaunch(p); err != nil || l.libraries[0] != own || l.libraries[1] != mpichNames[0] {
		t.Errorf("got %q and %v", l.libraries, err)
	}
}

func TestLibraryMustSeeTheLaunchersRanks(t *testing.T) {
	for _, c := range []struct {
		launch launchInfo
		size   int
		fits   bool
	}{
		{launchInfo{ranks: 2, isExact: true}, 2, true},
		{launchInfo{ranks: 2, isExact: true}, 1, false},
		{launchInfo{ranks: 2, isExact: true}, 3, false},
		{launchInfo{ranks: 2}, 3, true},
		{launchInfo{ranks: 2}, 1, false},
	} {
		if err := c.launch.check("libmpi.so", c.size); (err == nil) != c.fits {
			t.Errorf("%+v with %d ranks gave %v", c.launch, c.size, err)
		}
	}
}
