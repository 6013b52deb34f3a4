package host_test

import (
	"path/filepath"
	"testing"

	"github.com/trainhost/trainhost/host"
)

// samSets makes steps of two batches, which cross the ends of smallJob's epochs.
var samSets = []string{
	"method=sam", "method.rho=0.2", "train.accumulate=2", "optimizer.use_ema=true",
	"optimizer.groups=[{type: sgd, momentum: 0.9, host: {rank: 1}}]",
}

func TestARunWithAMethodResumesExactly(t *testing.T) {
	unbroken, dir := t.TempDir(), t.TempDir()
	job := smallJob(t, samSets...)
	finish(t, unbroken, job)
	_, _, err := resume(t, dir, job, 2)
	expectError(t, err, host.ErrStopped.Error())

	for change, want := range map[string]string{
		"method.rho=0.1":                  "method.rho was 0.2 and is now 0.1",
		"method=null":                     "and is now not set",
		"optimizer.groups.0.host.rank=2":  "optimizer.groups.0.host.rank was",
		"optimizer.groups.0.type=rmsprop": "optimizer.groups.0.type was sgd and is now rmsprop",
	} {
		_, _, err := resume(t, dir, smallJob(t, append(samSets[:len(samSets):len(samSets)], change)...), 0)
		expectError(t, err, want)
	}

	finish(t, dir, loadJob(t, host.RunJobFile(dir)))
	expectSameRun(t, dir, unbroken)
}

func TestAMethodsRoundsRunOnRanks(t *testing.T) {
	const dir = "../testdata/reference/cases/method-sam-mirrored"
	job := loadJob(t, filepath.Join(dir, "job.yaml"),
		host.Set("strategy={type: multi_worker, replicas: 2}"), host.Set("train.batch_size=3"), host.Set("train.accumulate=2"),
		host.SetValue("test", "data.test", filepath.Join(dir, "data.safetensors")))
	result := finishOnRanks(t, 2, t.TempDir(), job)
	checkRun(t, dir, "cpu", result.Dir, result.Test.Loss)
}
