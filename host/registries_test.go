package host_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/test/registrytest"
)

// sharedProbe is a registry in which the tag of reference stands for a layer called "probe".
type sharedProbe struct {
	*registrytest.Mock
	host, reference, pinned string
	wasm                    []byte
}

func shareProbe(t *testing.T) *sharedProbe {
	registrytest.Isolate(t)
	mock, address := registrytest.Start(t)
	s := &sharedProbe{Mock: mock, host: address, reference: "oci://" + address + "/team/shared:v1.py"}
	s.pinned, s.wasm = s.push(t, guest{})
	return s
}

func (s *sharedProbe) push(t *testing.T, g guest) (pinned string, wasm []byte) {
	pinned, err := host.PushPlugin(t.Context(), g.write(t), s.reference, host.Options{})
	must(t, err)
	s.TakeRequests()
	return pinned, g.assemble(t)
}

func (s *sharedProbe) moveTag(t *testing.T) (wasm []byte) {
	_, wasm = s.push(t, guest{body: "(nop)"})
	return wasm
}

func (s *sharedProbe) expectNoContact(t *testing.T) {
	t.Helper()
	if requests := s.TakeRequests(); len(requests) > 0 {
		t.Errorf("the registry got %q", requests)
	}
}

func (s *sharedProbe) expectOneLookUp(t *testing.T) {
	t.Helper()
	if requests := s.TakeRequests(); strings.Count(strings.Join(requests, ","), "GET manifests") != 1 {
		t.Errorf("the tag was not asked for once: %q", requests)
	}
}

// jobWith is a job file with that list of plugins.
func jobWith(t *testing.T, plugins string, sets ...string) *host.Job {
	text := fmt.Sprintf(`{plugins: [%s], model: [{type: probe}, {type: dense, units: 3}], loss: softmax_cross_entropy, optimizer: sgd,
data: {train: "random:4:3"}, train: {batch_size: 4, steps: 2}}`, plugins)
	var overrides []host.Override
	for _, set := range sets {
		overrides = append(overrides, host.Set(set))
	}
	job, err := host.ParseJob(filepath.Join("jobs", "job.yaml"), []byte(text), overrides...)
	must(t, err)
	return job
}

func expectCopy(t *testing.T, dir string, wasm []byte) {
	t.Helper()
	if !bytes.Equal(readFile(t, dir, "plugins/shared.wasm"), wasm) {
		t.Errorf("%s has another module", dir)
	}
}

func TestARunKeepsWhatItsTagStoodFor(t *testing.T) {
	s, dir := shareProbe(t), t.TempDir()
	finish(t, dir, jobWith(t, s.reference))
	sum := strings.TrimPrefix(registrytest.Digest(s.wasm), "sha256:")
	newer := s.moveTag(t)

	ownJob := loadJob(t, host.RunJobFile(dir), host.Set("train.steps=6"))
	for i, job := range []*host.Job{
		jobWith(t, s.reference, "train.steps=3"),
		jobWith(t, strings.Replace(s.pinned, ":v1.py", "", 1), "train.steps=4"),
		jobWith(t, "", "train.steps=5", "plugins="+s.reference),
		ownJob,
	} {
		if result := finish(t, dir, job); result.FirstStep != int64(2+i) {
			t.Errorf("resume %d began at step %d", i, result.FirstStep)
		}
	}
	open(t, dir, 0)
	finish(t, t.TempDir(), ownJob)
	s.expectNoContact(t)
	expectCopy(t, dir, s.wasm)
	if recorded := string(readFile(t, dir, "job.yaml")); !strings.Contains(recorded, sum) || !strings.Contains(recorded, s.pinned) {
		t.Errorf("job.yaml lacks %s or %s:\n%s", sum, s.pinned, recorded)
	}

	expectCopy(t, finish(t, t.TempDir(), jobWith(t, s.reference)).Dir, newer)
	_, _, err := resume(t, dir, jobWith(t, strings.Replace(s.reference, "shared", "other", 1)), 0)
	wantJobError(t, err, "with another plugin")
	_, _, err = resume(t, t.TempDir(), jobWith(t, fmt.Sprintf("{path: %q, sha256: %s}", s.reference, sum)), 0)
	wantJobError(t, err, "has changed", sum)
}

func TestARunDirectoryCannotNameARegistry(t *testing.T) {
	s, dir := shareProbe(t), t.TempDir()
	finish(t, dir, jobWith(t, s.reference))
	s.TakeRequests()
	text := strings.Replace(string(readFile(t, dir, "job.yaml")), "plugins/shared.wasm", s.reference, 1)
	must(t, os.WriteFile(host.RunJobFile(dir), []byte(text), 0o600))
	_, err := host.Open(t.Context(), dir, host.OpenOptions{})
	wantJobError(t, err, "only its own copies")

	must(t, errors.Join(os.RemoveAll(filepath.Join(dir, "checkpoints")), os.Remove(filepath.Join(dir, "model.safetensors"))))
	_, _, err = resume(t, dir, loadJob(t, host.RunJobFile(dir)), 0)
	wantJobError(t, err, "only its own copies")
	s.expectNoContact(t)
}

func TestUnderARootOnlyAllowedRegistriesAreContacted(t *testing.T) {
	s := shareProbe(t)
	t.Setenv("TRAINHOST_ALLOW_REGISTRIES", s.host)
	options := host.Options{Dir: t.TempDir(), Root: t.TempDir()}
	for _, job := range []*host.Job{jobWith(t, s.reference), jobWith(t, "", "plugins="+s.reference)} {
		_, err := host.Train(t.Context(), job, options)
		wantJobError(t, err, "AllowRegistries")
	}
	options.AllowRegistries = []string{s.host}
	_, other := registrytest.Start(t)
	_, err := host.Train(t.Context(), jobWith(t, s.reference+", oci://"+other+"/refused:1"), options)
	wantJobError(t, err, other+" in AllowRegistries")
	s.expectNoContact(t)
	_, err = host.Train(t.Context(), jobWith(t, s.reference), options)
	must(t, err)

	t.Setenv("HF_ENDPOINT", "http://"+s.host)
	s.TakeRequests()
	_, err = host.OpenTokenizer(t.Context(), "hf:owner/name", options)
	wantJobError(t, err, "cannot use the hub")
	s.expectNoContact(t)
}

func TestOnlyRankZeroPulls(t *testing.T) {
	s, dir := shareProbe(t), t.TempDir()
	const ranks = "strategy={type: multi_worker}"
	finishOnRanks(t, 2, dir, jobWith(t, s.reference, ranks))
	s.expectOneLookUp(t)
	s.moveTag(t)
	if result := finishOnRanks(t, 2, dir, jobWith(t, s.reference, ranks, "train.steps=3")); result.FirstStep != 2 {
		t.Errorf("the resume began at step %d", result.FirstStep)
	}
	s.expectNoContact(t)

	_, errs := trainOnRanks(t, 2, t.TempDir(), func(int, *host.Options) *host.Job { return jobWith(t, s.reference+"2", ranks) })
	for _, err := range errs {
		wantJobError(t, err, "is not found")
	}
	_, errs = trainOnRanks(t, 2, t.TempDir(), func(rank int, _ *host.Options) *host.Job {
		return jobWith(t, s.reference+strings.Repeat("2", rank), ranks)
	})
	wantJobError(t, errs[0], "the job of rank 0 does not name")
}

func TestRunsShareWhatWasPulledOnce(t *testing.T) {
	s := shareProbe(t)
	job := jobWith(t, s.reference)
	pulled, err := host.PullPlugins(t.Context(), job, host.Options{})
	if err != nil || len(pulled) != 1 || pulled[0].Pinned != s.pinned {
		t.Fatalf("got %d modules, or not %s: %v", len(pulled), s.pinned, err)
	}
	s.moveTag(t)
	options := host.Options{Dir: t.TempDir(), Pulled: pulled}
	options.Pulled, err = host.PullPlugins(t.Context(), job, options)
	must(t, err)
	_, err = host.Train(t.Context(), job, options)
	must(t, err)
	expectCopy(t, options.Dir, s.wasm)
	s.expectNoContact(t)
}

func TestASweepKeepsWhatItsTagStoodFor(t *testing.T) {
	s, b := shareProbe(t), newSweepBench(t)
	sweepSeeds := func(seeds string) ([]host.SweepRun, error) {
		return b.sweep("set plugins="+s.reference, "set model=[{type: probe}, {type: dense, units: 3}]", "train.seed="+seeds)
	}
	_, err := sweepSeeds("0,1")
	must(t, err)
	s.expectOneLookUp(t)

	s.moveTag(t)
	b.options.Resume = true
	runs, err := sweepSeeds("1,2")
	must(t, err)
	s.expectNoContact(t)
	expectCopy(t, runs[1].Dir, s.wasm)

	copies, _ := filepath.Glob(filepath.Join(b.options.Dir, "plugin-*.wasm"))
	for _, path := range copies {
		write(t, path, "damaged")
	}
	_, err = sweepSeeds("2,3")
	wantJobError(t, err, "SHA-256")
	s.expectOneLookUp(t)
}

func TestASweptReferenceShowsNoLogin(t *testing.T) {
	_, address := registrytest.Start(t)
	_, err := newSweepBench(t).sweep("plugins=oci://ada:hunter2@" + address + "/a:1")
	mistake, ok := errors.AsType[*host.JobError](err)
	if !ok || strings.Contains(mistake.Origin+err.Error(), "hunter2") || !strings.Contains(err.Error(), "docker login") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAPluginIsPushed(t *testing.T) {
	s := shareProbe(t)
	_, err := host.PushPlugin(t.Context(), guest{description: "not JSON"}.write(t), s.reference, host.Options{})
	wantJobError(t, err, "probe.wasm")
	_, err = host.PushPlugin(t.Context(), s.reference, guest{}.write(t), host.Options{})
	wantJobError(t, err, "the module comes first")
	s.expectNoContact(t)
}
