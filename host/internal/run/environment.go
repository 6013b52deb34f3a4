package run

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/host/internal/hub"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/safetext"
)

// Environment is what the program lends to a run or a saved model. host.Options documents the fields.
type Environment struct {
	// Datasets are the sources that a job calls "supplied:NAME".
	Datasets map[string]data.Supplier
	Root     string
	// Pulled is never changed.
	Pulled          Pulled
	AllowRegistries []string

	Threads     int
	PJRTLibrary string
	Profile     bool
	Limits      Limits
	// Logger is never nil.
	Logger   *zap.Logger
	Download func(hub.Progress)
	// Shared is nil unless the run is one of several that have much in common.
	Shared *Shared

	// peerKernels holds each rank's best CPU kernels, once the ranks have negotiated.
	peerKernels []string
	// watchPJRT lets a test see the programs that a pjrt device gets.
	watchPJRT func(devices.Device) devices.Device
	// holders is the ranks that divide the data. It is nil in a single process.
	holders *share.Group
	// localRank is then this rank's number among those of its machine. It is nil in a lone process.
	localRank *int
}

// dataOptions returns the options for reading a job's data while heldBytes of weights are in memory.
func (env Environment) dataOptions(spec *job.Job, heldBytes int64, log notices) data.Options {
	return data.Options{
		Seed:          spec.Train.Seed,
		EarlyStopping: spec.Train.EarlyStopping != nil,
		MostBytes:     max(env.Limits.JobMemory-heldBytes, 1), // 0 would mean no limit
		Ranks:         env.holders,
		Root:          env.Root,
		Supplied:      env.Datasets,
		Inform:        log.inform,
	}
}

func (env Environment) hubOptions(log notices) hub.Options {
	return hub.Options{Progress: env.Download, Inform: func(message string) { log.inform("%s", message) }}
}

// notices tells the user about a run. Its arguments may hold anyone's text.
type notices struct {
	logger *zap.Logger
}

func (n notices) inform(format string, args ...any) {
	n.logger.Info(safetext.Line(fmt.Sprintf(format, args...)))
}

func (n notices) warn(format string, args ...any) {
	n.logger.Warn(safetext.Line(fmt.Sprintf(format, args...)))
}
