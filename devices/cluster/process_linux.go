package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
)

// daemons are the programs that start ranks and come with an MPI library.
var daemons = []string{"orterun", "orted", "prte", "prterun", "prted", "hydra_pmi_proxy", "mpiexec.gforker", "mpispawn"}

var parentLine = regexp.MustCompile(`(?m)^PPid:\s*(\d+)$`)

func thisProcess() process {
	return process{getenv: os.Getenv, group: syscall.Getpgrp(), launcherLibraries: launcherLibraries()}
}

// launcherLibraries looks past the scripts that may lie between the launcher and this process.
func launcherLibraries() string {
	for pid := fmt.Sprint(os.Getppid()); ; {
		if program, _ := os.Readlink("/proc/" + pid + "/exe"); slices.Contains(daemons, filepath.Base(program)) {
			return filepath.Join(program, "..", "..", "lib")
		}
		status, _ := os.ReadFile("/proc/" + pid + "/status") // the first process has the parent 0, which has none
		parent := parentLine.FindSubmatch(status)
		if parent == nil {
			return ""
		}
		pid = string(parent[1])
	}
}
