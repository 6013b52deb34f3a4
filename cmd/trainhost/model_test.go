package main

import (
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
)

func TestRowFlagsReachTheModel(t *testing.T) {
	t.Parallel()
	run := filepath.Join(t.TempDir(), "run")
	succeed(t, "run", "--data", "random:2:2", "--steps", "1", "--out", run)
	optionsOf := func(args ...string) host.OpenOptions {
		cmd := &cobra.Command{}
		options := addRowFlags(cmd)
		withModel(cmd, options, "", func(*host.Model) error { return nil }).SetArgs(append(args, run))
		if status := execute(t.Context(), cmd); status != 0 {
			t.Fatalf("%v gave status %d", args, status)
		}
		return *options
	}
	if options := optionsOf(); options.Seed != nil {
		t.Errorf("without --seed, the job's is replaced by %d", *options.Seed)
	}
	options := optionsOf("--seed", "0", "--split", "val", "--set", "data.header=false")
	if options.Seed == nil || *options.Seed != 0 || options.Split != "val" || !slices.Equal(options.Dialect, []string{"data.header=false"}) {
		t.Errorf("got %+v", options)
	}

	var errors strings.Builder
	root := newRootCommand()
	root.SetOut(io.Discard)
	root.SetErr(&errors)
	root.SetArgs([]string{"eval", run, "--split", "train"})
	status := execute(t.Context(), root)
	if status != exitUsage || !strings.Contains(errors.String(), "--split applies to the source of --data") {
		t.Errorf("got status %d and %q", status, &errors)
	}
}
