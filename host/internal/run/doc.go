// Package run trains a job, and opens the model of a finished run.
//
// A run is an engine, a loop and a coordinator. The engine holds the plugins, the device, and the model with its variables.
// The loop feeds it batches. The coordinator keeps this process in step with the other ranks, if there are any.
//
// Calls go one way, down this list, which is also the order in which to read it:
//
//	train.go, explain.go    Train, from the launch to the result; and the step that `explain` describes
//	rehearsal.go            what a sweep learns of a job without training it; inputs.go tells what the job has read
//	generator.go            opens a run or a published model to write text; generate.go writes it
//	export.go, predict.go   what a SavedModel does, with export_columns.go, export_pretrained.go and predict_rows.go
//	saved_model.go          Open, and evaluation; saved_weights.go restores the variables
//	tokenizer.go            a published model's tokenizer alone
//
//	prepare.go              all that can fail before the first step, in order; it calls:
//	  registries.go         pulls the modules named with oci://; also Push
//	  draft.go              chooses a job for data that came without one
//	  base_model.go         opens the model under `pretrained`, and binds its weights
//	  load_data.go          reads the columns that the job needs
//	  checks.go             memory, labels and scores
//	  starting_weights.go   train.init
//	directory.go            finds, claims and readies the run directory; conditions.go records what a comparison needs
//	length.go               refuses a length that the checkpoint or the learning rate rules out
//
//	loop.go                 steps, epochs and the ending; it calls:
//	  evaluator.go          scores, and refitted statistics; scores.go stores them
//	  stopping.go           early stopping
//	  checkpoints.go        when and how to save; checkpoint_writer.go writes in the background
//	  journal.go            metrics.jsonl, TensorBoard and the caller's Progress
//	  interrupter.go        Options.Stop
//	  position.go           counts batches, steps and epochs
//	report.go               report.html; report_paths.go keeps private paths out of it
//
//	ranks.go                the coordinator of several ranks, with agreement.go and broadcast.go
//	root.go                 keeps a job's paths within Environment.Root
//	resume.go               the checkpoint of a prior run, and what may differ from it
//	engine.go, splits.go    the model, and the batches that it is fed
//	platform.go             what an engine runs on: device.go, plugin_use.go and plugins.go
//	coordinator.go          what a coordinator does, and that of a lone process
//	shared.go               the modules and the data that the runs of a sweep have in common
//	environment.go          what the program lends; limits.go and errors.go go with it
package run
