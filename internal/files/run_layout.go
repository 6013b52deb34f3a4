package files

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The names in a run directory. They are here because every command that writes must keep clear of them.
const (
	RunModel       = "model.safetensors"
	RunMetrics     = "metrics.jsonl"
	RunJob         = "job.yaml"
	RunEncoding    = "encoding.json"
	RunPlugins     = "plugins"
	RunCheckpoints = "checkpoints"
	RunLock        = "run.lock"
	RunReport      = "report.html"
	// RunFailure says why a run ended without its model.
	RunFailure = "failure.json"
	// RunConditions has what a comparison needs: the identity of the test rows, the threads and the like.
	RunConditions = "conditions.json"
	// RunModelFiles holds a pretrained model's configuration and tokenizer.
	RunModelFiles = "pretrained-files"

	// RunStock is the first module in RunPlugins.
	RunStock = "stock.wasm"
	// An event file's name has a time in seconds between these.
	RunEventsPrefix = "events.out.tfevents."
	RunEventsSuffix = ".trainhost"
)

// SweepManifest marks the directory of a sweep, whose runs are folders in it.
const SweepManifest = "sweep.json"

// RunNames lists the names in a run directory, but for those of event files.
var RunNames = []string{
	RunMetrics, RunModel, RunJob, RunEncoding, RunPlugins, RunCheckpoints, RunLock, RunReport, RunModelFiles, RunFailure, RunConditions,
}

// IsRunEvents reports whether name is that of a run's event file.
func IsRunEvents(name string) bool {
	return strings.HasPrefix(name, RunEventsPrefix) && strings.HasSuffix(name, RunEventsSuffix)
}

// runOf returns the run directory that has, or will write, the file at path. It is empty if there is none.
func runOf(path string) string {
	path, err := filepath.Abs(path)
	if err != nil {
		return ""
	}
	// Names are compared in lower case, as macOS and Windows do.
	dir, name := filepath.Dir(path), strings.ToLower(filepath.Base(path))
	if (slices.Contains(RunNames, name) || IsRunEvents(name)) && IsRun(dir) {
		return dir
	}
	parent, folder := filepath.Dir(dir), strings.ToLower(filepath.Base(dir))
	if (folder == RunPlugins || folder == RunCheckpoints || folder == RunModelFiles) && IsRun(parent) {
		return parent
	}
	return ""
}

// IsRun reports whether dir is a run directory, or a copy of one that has only what a finished model needs.
func IsRun(dir string) bool {
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	return has(RunLock) || (has(RunJob) && has(filepath.Join(RunPlugins, RunStock)))
}
