package cluster

import (
	"runtime"
	"slices"
	"strconv"
)

// mpiVariable names the environment variable that overrides the choice of library.
const mpiVariable = "TRAINHOST_MPI"

// launchInfo is what a launcher's environment says.
type launchInfo struct {
	// Ranks is 0 if no launcher started this process.
	Ranks int
	// libraries are tried in order.
	libraries []string
}

// detectLaunch reads the environment.
func detectLaunch(getenv func(string) string) launchInfo {
	openMPI, mpich := []string{"libmpi.so.40"}, []string{"libmpich.so.12", "libmpi.so.12", "libmpi_cray.so.12"}
	if runtime.GOOS == "darwin" {
		openMPI, mpich = []string{"libmpi.40.dylib"}, []string{"libmpi.12.dylib"}
	}
	count := func(name string) int {
		n, _ := strconv.Atoi(getenv(name))
		return max(n, 0)
	}
	var l launchInfo
	// An mpirun may start its daemons through srun, so its own variables come first. Slurm sets
	// SLURM_NTASKS in a batch script too, but SLURM_STEP_NUM_TASKS only for what srun starts.
	switch ompi, pmi, slurm := count("OMPI_COMM_WORLD_SIZE"), count("PMI_SIZE"), count("SLURM_STEP_NUM_TASKS"); {
	case ompi > 0:
		l = launchInfo{ompi, openMPI}
	case pmi > 0:
		l = launchInfo{pmi, slices.Concat(mpich, openMPI)}
	case getenv("PMIX_RANK") != "":
		l = launchInfo{slurm, slices.Concat(openMPI, mpich)}
	default:
		l = launchInfo{slurm, slices.Concat(mpich, openMPI)}
	}
	switch choice := getenv(mpiVariable); choice {
	case "":
	case "none":
		return launchInfo{}
	case "openmpi":
		l.libraries = openMPI
	case "mpich":
		l.libraries = mpich
	default:
		l.libraries = []string{choice}
	}
	return l
}
