package rundir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/safetext"
)

const (
	mostReasonRunes  = 4000
	mostFailureBytes = 64 << 10
)

// State is how far a run has come.
type State string

// The states of a run.
const (
	// StateNotStarted is that of a folder that is missing, or holds no run.
	StateNotStarted State = "not started"
	// StateUnfinished is that of a run that is going on, or was interrupted or killed.
	StateUnfinished State = "unfinished"
	StateFinished   State = "finished"
	StateDiverged   State = "diverged"
	StateFailed     State = "failed"
)

// Failure is the content of failure.json.
type Failure struct {
	// Diverged says that a loss, a gradient or a weight was not finite at Step. Any other failure came after Step.
	Diverged bool   `json:"diverged"`
	Step     int64  `json:"step"`
	Reason   string `json:"reason"`
}

// Outcome is what became of a run. Step and Reason are set if it diverged or failed.
type Outcome struct {
	State State
	Step  int64
	// Reason is safe to show, and may have several lines.
	Reason string
}

// ReadOutcome tells what became of the run in dir, which may be a stranger's. It reads neither the model nor a checkpoint.
func ReadOutcome(dir string) (Outcome, error) {
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	switch failure, err := readFailure(dir); {
	case err == nil:
		return failure.Outcome(), nil
	case !errors.Is(err, fs.ErrNotExist):
		return Outcome{}, fmt.Errorf("%s: %w", filepath.Join(dir, failureFile), files.Cause(err))
	case has(modelFile) && !has(unsavedFile):
		return Outcome{State: StateFinished}, nil
	case has(lockFile) || has(jobFile):
		return Outcome{State: StateUnfinished}, nil
	}
	return Outcome{State: StateNotStarted}, nil
}

// Outcome returns that of the run which failed so.
func (f Failure) Outcome() Outcome {
	outcome := Outcome{State: StateFailed, Step: f.Step, Reason: safetext.Lines(f.Reason)}
	if f.Diverged {
		outcome.State = StateDiverged
	}
	return outcome
}

func readFailure(dir string) (failure Failure, err error) {
	path := filepath.Join(dir, failureFile)
	if _, err := files.StatRegular(path); err != nil {
		return failure, err
	}
	text, err := files.ReadBounded(path, mostFailureBytes)
	if err != nil {
		return failure, err
	}
	err = json.Unmarshal(text, &failure)
	return failure, err
}

func (f Failure) encode() []byte {
	f.Reason = fmt.Sprintf("%.*s", mostReasonRunes, f.Reason)
	text, _ := json.Marshal(f) // cannot fail for these fields
	return append(text, '\n')
}

// WriteFailure records why the run has ended. Rewind removes the record.
func (d *Dir) WriteFailure(failure Failure) error { return d.write(failureFile, failure.encode()) }

// WriteEarlyFailure records the failure of a run that took no step, and so left no directory. The folder at dir gets only that file.
func WriteEarlyFailure(dir string, failure Failure) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return files.Replace(filepath.Join(dir, failureFile), contentOf(failure.encode()))
}

// ForgetFailure removes the record of a failure, so that a run can start in dir again.
func ForgetFailure(dir string) error {
	if err := os.Remove(filepath.Join(dir, failureFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
