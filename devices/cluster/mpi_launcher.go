package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// mpiVariable names the environment variable that overrides the choice of library.
const mpiVariable = "TRAINHOST_MPI"

// launcher is the environment variables by which a launcher tells a process of its job. Any may be empty.
type launcher struct {
	marker, rank, size string
	// localSize counts the ranks on one machine.
	localSize string
	// libraries are the names that its own library may have.
	libraries []string
}

const (
	openMPISize = "OMPI_COMM_WORLD_SIZE"
	pmixRank    = "PMIX_RANK"
	// Slurm sets SLURM_PROCID and SLURM_NTASKS in a batch script too, but this only for what srun starts.
	slurmSize = "SLURM_STEP_NUM_TASKS"
	// mptMarker is all that HPE MPT's mpiexec is sure to set.
	mptMarker = "MPI_ENVIRONMENT"
)

// launchers is in the order of precedence. One may start another's daemons, whose ranks then inherit its variables.
// A batch script has none of them.
var launchers = []launcher{
	{size: openMPISize, libraries: openMPINames},
	{size: "MPIRUN_NPROCS", libraries: mpichNames},                        // MVAPICH's mpirun_rsh
	{rank: "PMI_ID", localSize: "MPI_LOCALNRANKS", libraries: mpichNames}, // Hydra with -pmi-port
	{size: "JSM_NAMESPACE_SIZE", libraries: spectrumNames},                // jsrun
	{size: "PMI_SIZE", libraries: mpichNames},                             // Hydra, srun --mpi=pmi2 and Flux
	{size: "FLUX_JOB_SIZE", libraries: mpichNames},
	{marker: mptMarker, rank: "MPT_MPI_RANK", libraries: mptNames},
	{rank: pmixRank, localSize: "MPI_LOCALNRANKS", libraries: openMPINames},
	{size: slurmSize, libraries: mpichNames},
	{rank: "PALS_RANKID", localSize: "PALS_LOCAL_SIZE", libraries: mpichNames},
	{rank: "ALPS_APP_PE", libraries: mpichNames}, // aprun
	{rank: "PMI_RANK", libraries: mpichNames},
}

// launchInfo is what a launcher's environment says.
type launchInfo struct {
	// ranks is their number, or only a lower bound of it unless isExact.
	ranks   int
	isExact bool
	// evidence is the variable that gave the launcher away.
	evidence string
	// libraries are tried in order.
	libraries []string
	// warnsOfKill says that the launcher sends SIGCONT before the SIGTERM that it soon follows with SIGKILL.
	warnsOfKill bool
}

// process is what detectLaunch knows of this one.
type process struct {
	getenv func(string) string
	group  int
	// launcherLibraries is the directory of the launcher's own libraries, if that is known.
	launcherLibraries string
}

// number returns -1 unless the variable holds a count.
func (p process) number(variable string) int {
	n, err := strconv.Atoi(p.getenv(variable))
	if err != nil {
		return -1
	}
	return n
}

// detectLaunch returns ErrNoLauncher for a process that is no rank.
func detectLaunch(p process) (launchInfo, error) {
	at := slices.IndexFunc(launchers, func(l launcher) bool { return p.getenv(l.evidence()) != "" })
	if at < 0 || p.getenv(mpiVariable) == "none" {
		return launchInfo{}, ErrNoLauncher
	}
	l := launchers[at]
	if l.rank == pmixRank && strings.HasPrefix(p.getenv("PMIX_NAMESPACE"), "slurm.") {
		l.size = slurmSize
	}
	if l.marker == mptMarker && !slices.Contains([]string{"true", "1", "yes", "on"}, strings.ToLower(p.getenv("MPI_SHEPHERD"))) {
		return launchInfo{}, errors.New("HPE MPT's mpiexec forks its ranks from one process, which a Go program cannot survive; " +
			"export MPI_SHEPHERD=true before mpiexec, or start the ranks with srun --mpi=pmi2; " +
			"if it did not start this process, unset " + mptMarker + " or set " + mpiVariable + "=none")
	}
	if p.isInSlurmShell() && l.isSrun(p) {
		return launchInfo{}, ErrNoLauncher
	}
	return launchInfo{
		ranks:       max(p.number(l.size), p.number(l.rank)+1, p.number(l.localSize), 1),
		isExact:     p.number(l.size) > 0,
		evidence:    l.evidence(),
		libraries:   p.libraries(l.libraries),
		warnsOfKill: l.size == openMPISize,
	}, nil
}

func (l launcher) evidence() string { return cmp.Or(l.marker, l.size, l.rank) }

// isSrun tells srun --mpi=pmi2 from Hydra and Flux, which set PMI_SIZE too.
func (l launcher) isSrun(p process) bool {
	return l.size == slurmSize || (l.size == "PMI_SIZE" && p.getenv("MPI_LOCALNRANKS") == "" && p.getenv("FLUX_JOB_SIZE") == "")
}

// isInSlurmShell reports whether the process was typed into the shell of `srun --pty -n N bash`, which has the variables of a rank.
// A shell with job control gives each command a process group of its own, while a script keeps that of the task.
func (p process) isInSlurmShell() bool {
	return p.getenv("SLURM_PTY_PORT") != "" && p.number("SLURM_PROCID") == 0 && p.group != p.number("SLURM_TASK_PID")
}

// check refuses a library that does not see the launcher's job. Such a one usually takes each process for a job of its own.
func (l launchInfo) check(library string, size int) error {
	if size == l.ranks || (size > l.ranks && !l.isExact) {
		return nil
	}
	started := strconv.Itoa(l.ranks)
	if !l.isExact {
		started = "at least " + started
	}
	return fmt.Errorf("the launcher started %s ranks, but %s sees %d, so they do not belong together; "+
		"set %s to the launcher's library, and under Slurm give srun --mpi=pmix or --mpi=pmi2", started, library, size, mpiVariable)
}
