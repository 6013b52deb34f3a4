// Package run trains a job, and opens the model of a finished run.
//
// A run is an engine, a loop and a coordinator. The engine holds the plugins, the device, and the model with its variables.
// The loop feeds it batches. The coordinator keeps this process in step with the other ranks, if there are any.
//
// Calls go one way, down this list, which is also the order in which to read it:
//
//	train.go, explain.go    Train, from the launch to the result; and the step that `explain` describes
//	predict.go, export.go   what a SavedModel does
//	saved_model.go          Open, and evaluation; saved_weights.go restores the variables
//
//	prepare.go              all that can fail before the first step, in order; it calls:
//	  draft.go              chooses a job for data that came without one
//	  splits.go             reads the data, and plans its batches
//	  checks.go             memory, labels and scores
//	  starting_weights.go   train.init
//	directory.go            finds, claims and readies the run directory
//	length.go               refuses a length that the checkpoint or the learning rate rules out
//
//	loop.go                 steps, epochs and the ending; it calls:
//	  evaluator.go          scores, and refitted statistics
//	  stopping.go           early stopping
//	  checkpoints.go        when and how to save; checkpoint_writer.go writes in the background
//	  journal.go            metrics.jsonl, TensorBoard and the caller's Progress
//	  interrupter.go        Options.Stop
//	  position.go           counts batches, steps and epochs
//	report.go               report.html; report_paths.go keeps private paths out of it
//
//	ranks.go                the coordinator of several ranks, with agreement.go and broadcast.go
//	engine.go, scores.go    the model, and passes over a split
//	platform.go             what the engine runs on: device.go, plugins.go and plugin_use.go
//	coordinator.go          what a coordinator does, and that of a lone process
//
//	environment.go, root.go, resume.go, limits.go and errors.go serve them all.
package run
