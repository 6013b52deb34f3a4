package cluster

import "golang.org/x/sys/unix"

// boundCores returns the cores that the launcher has left to this process, or none if that is unknown.
func boundCores() (cores []int) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return nil
	}
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores
}
