// Package host trains jobs whose layers, losses, optimizers and methods are sandboxed WebAssembly plugins.
//
// [LoadJob] or [ParseJob] reads a job, and [Train] runs or resumes it.
// [Open] loads a finished run, to evaluate, predict and export.
// Runs share no state, so any number can go on at once.
package host

import (
	"time"

	"go.uber.org/zap"
)

// Options are the settings of a run that are not part of its job. The zero value is ready to use.
type Options struct {
	// Dir is the run directory. The default is a new folder under "runs".
	Dir string
	// Resume continues the run in Dir from its newest checkpoint, or starts one if Dir holds none.
	Resume bool
	// Stop, once closed, ends the run after the current step with a checkpoint and [ErrStopped].
	Stop <-chan struct{}
	// Plugins load after the job's own, so their components win.
	Plugins []Plugin
	// AllowRegistries lists the registries, each as HOST or HOST:PORT, that a job file may name in an oci:// reference besides
	// loopback and those that Docker has a login for. Under Root they are the only ones, whoever names them.
	AllowRegistries []string
	// Pulled stands in for the references that it lists. See [PullPlugins].
	Pulled []PulledPlugin
	// Data holds the sources that the job calls "supplied:NAME".
	Data map[string]Dataset
	// Root, if set, is the folder that every path in the job must stay within, also through symbolic links.
	// It is checked as the run starts, so nobody else may change the folder then. Dir may be anywhere.
	Root string
	// Cluster holds the other ranks of a job whose strategy is multi_worker.
	Cluster *Cluster
	// Threads is how many cores the cpu device uses. The default is all.
	Threads int
	// PJRTLibrary is the native library behind `device: pjrt`. The default is $TRAINHOST_PJRT, and then libtpu under the tpu strategy.
	PJRTLibrary string
	Limits      Limits
	// Logger receives notices and what plugins print. The default drops them.
	Logger *zap.Logger
	// Progress is called after each update and each evaluation. Training waits for it.
	Progress func(Progress)
	// Download is told how the files of a pretrained model arrive.
	Download func(Download)
	// Profile asks for Result.Profile, which only the cpu device can give.
	Profile bool
}

// Download is the state of one file that comes from the hub.
type Download struct {
	// File is the name that the hub gives it, which may hold any text.
	File string
	// Done and Total count bytes. They are equal in the last report alone. Total is negative while it is unknown.
	Done, Total int64
}

// Progress is the state of a run.
type Progress struct {
	// Step is the global step, which counts updates. The run is expected to end at Steps.
	Step, Steps int64
	// FirstStep is the step that the run was resumed from, or 0.
	FirstStep int64
	// Epoch counts from 1 to Epochs.
	Epoch, Epochs int
	// Loss and LearningRate are those of the latest update.
	Loss, LearningRate float64
	// Rows counts the rows trained on since FirstStep, and Elapsed the time since the first of them.
	Rows    int64
	Elapsed time.Duration
	// Test is the evaluation that has just ended, or nil.
	Test *Evaluation
	// Validation takes its place after each epoch if early stopping has a validation split. Test is then set once, at the end.
	Validation *Evaluation
}

// Evaluation is how a model does on the test split.
type Evaluation struct {
	// Loss is the mean over the rows, without regularizers. Of several losses it is the weighted total.
	Loss float64
	// NoLoss says that the job has none, as its method has its own. Loss is then NaN.
	NoLoss bool
	// Accuracy is the share of right predictions, or NaN unless exactly one output is trained on classes.
	Accuracy float64
	// MeanAbsoluteError is in the labels' unit, or NaN unless exactly one output is a regression.
	MeanAbsoluteError float64
	// Perplexity is e to the mean cross-entropy of the tokens that count, or NaN unless the model is a pretrained language model.
	Perplexity float64
	// Metrics holds the job's metrics by name. One whose count is 0 is NaN.
	Metrics map[string]float64
	// PerLoss holds, for each of several losses, NAME_loss before its weight, and NAME_accuracy or NAME_mae where one applies.
	// It is empty for a job with one loss.
	PerLoss map[string]float64
}

// Result describes a finished run.
type Result struct {
	// Progress is the final state. Its Test is that of the saved model, and nil if the job has no test split.
	Progress
	// ModelStep is the step of the saved model: Step, unless the job keeps the best one.
	ModelStep int64
	// StoppedEarly says that the job's early stopping ended the run.
	StoppedEarly bool
	// Dir is the run directory.
	Dir string
	// Profile is nil unless Options.Profile asked for it.
	Profile *Profile
}
