package run

import (
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
)

// jobPath is a path in a job, and where the job has it.
type jobPath struct {
	path *string
	pos  job.Position
}

func pathOf(source *job.Source) jobPath { return jobPath{&source.Path, source.Pos} }

// confineJob is confine for all that a job names.
func confineJob(spec *job.Job, root string, prior priorRun) error {
	var paths []jobPath
	for i := range spec.Plugins {
		plugin := &spec.Plugins[i]
		if !prior.ownsPlugin(plugin.Path) && !plugin.IsInRegistry() { // pulling has its own rule
			paths = append(paths, jobPath{&plugin.Path, plugin.Pos})
		}
	}
	paths = append(paths, pathOf(&spec.Data.Train), pathOf(&spec.Data.Test), jobPath{&spec.Train.Init, spec.Train.InitPos})
	if err := confineBaseModel(spec, root); err != nil {
		return err
	}
	if err := confine(root, paths...); err != nil || root == "" {
		return err
	}
	// An index keeps to its folder, but a shard there could be a link.
	var shards []jobPath
	for _, shard := range startingFiles(spec.Train) {
		shards = append(shards, jobPath{&shard, spec.Train.InitPos})
	}
	return confine(root, shards...)
}

// confineBaseModel refuses the hub, whose cache and token lie outside any root.
func confineBaseModel(spec *job.Job, root string) error {
	p := spec.Pretrained
	switch {
	case p == nil || root == "":
		return nil
	case p.IsOnHub():
		return p.Pos.Errorf("pretrained: this job may read only within its root folder, so it cannot use the hub; put the model's files there")
	}
	return confine(root, jobPath{&p.From, p.Pos})
}

// confine refuses a path outside the root, if there is one. It leaves the paths in the form that it checked.
func confine(root string, paths ...jobPath) error {
	fence, err := files.OpenFence(root)
	if err != nil {
		return err
	}
	defer fence.Close()
	for _, p := range paths {
		checked, err := fence.Admit(*p.path)
		if err != nil {
			return p.pos.Errorf("%w", err)
		}
		*p.path = checked
	}
	return nil
}
