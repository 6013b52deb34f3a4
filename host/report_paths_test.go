package host_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
)

func TestWhatUsersHandOnHasNoAbsolutePath(t *testing.T) {
	home := filepath.Join(t.TempDir(), "alice")
	t.Setenv("HOME", home)
	table := []byte("u,v,label\n" + strings.Repeat("0.1,0.9,yes\n0.8,0.3,no\n", 4))
	write := func(name string, content []byte) string {
		path := filepath.Join(home, filepath.FromSlash(name))
		must(t, os.MkdirAll(filepath.Dir(path), 0o777))
		must(t, os.WriteFile(path, content, 0o666))
		return path
	}
	write("my work/jobs/tables/train.csv", table)
	test, far := write("my work/data/test.csv", table), write("far/away/from/it/far.csv", table)
	const text = "model: [{type: dense, units: 2}]\nloss: softmax_cross_entropy\noptimizer: sgd\ndata: {train: tables/train.csv}\n"
	file := write("my work/jobs/job.yaml", []byte(text))
	expectNoName := func(dir string, names ...string) {
		t.Helper()
		for _, name := range names {
			if content := string(readFile(t, dir, name)); strings.Contains(content, "alice") || strings.Contains(content, t.Name()) {
				t.Errorf("%s has an absolute path", name)
			}
		}
	}

	dir := filepath.Join(home, "runs", "first")
	_, err := host.Train(t.Context(), loadJob(t, file, host.SetValue("test", "data.test", test)), host.Options{Dir: dir})
	must(t, err)
	expectInReport(t, dir, "<dd>tables/train.csv, 8 rows", "train: tables/train.csv", "<dd>../data/test.csv, 8 rows", "plugins/stock.wasm")
	model, err := host.Open(t.Context(), dir, host.OpenOptions{})
	must(t, err)
	defer model.Close()
	must(t, model.Export(t.Context(), filepath.Join(dir, "model.onnx"), host.ExportOptions{}))
	events, _ := filepath.Glob(filepath.Join(dir, "events.*"))
	expectNoName(dir, "report.html", "model.onnx", "model.safetensors", "encoding.json", "metrics.jsonl", filepath.Base(events[0]))

	failed := filepath.Join(home, "runs", "failed")
	block := func(host.Progress) { _ = os.WriteFile(filepath.Join(failed, "checkpoints"), nil, 0o666) }
	weights := filepath.Join(dir, "model.safetensors")
	job := loadJob(t, file, host.SetValue("test", "data.test", far), host.SetValue("test", "train.init", weights))
	if _, err = host.Train(t.Context(), job, host.Options{Dir: failed, Progress: block}); err == nil {
		t.Fatal("the run did not fail")
	}
	expectInReport(t, failed, "<dd>.../far.csv, 8 rows", "cannot save a checkpoint", ".../model.safetensors")
	expectNoName(failed, "report.html")
}

func TestAPluginsMessageReachesTheReportWithoutItsPath(t *testing.T) {
	const message = "panicked at /home/alice/.cargo/lib.rs:3: x/y is 1/2"
	// The test split's last batch is traced with the others, so only a kernel can fail after a step.
	failsLater := guest{
		body: `(local.set $x (call $apply_kernel (local.get $x)))`,
		kernel: `(global.set $kept (i32.add (global.get $kept) (i32.const 1)))
			(if (i32.gt_u (global.get $kept) (i32.const 1)) (then (call $fail $` + strconv.Quote(message) + `)))`,
	}
	dir := t.TempDir()
	if _, err := host.Train(t.Context(), probeJob(t, failsLater.write(t)), host.Options{Dir: dir}); err == nil {
		t.Fatal("the run did not fail")
	}
	expectInReport(t, dir, "panicked at .../lib.rs:3: x/y is 1/2")
}
