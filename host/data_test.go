package host_test

import (
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
)

func TestAChosenJobKeepsItsScheduleWhenItIsExtended(t *testing.T) {
	dir := t.TempDir()
	for _, steps := range []string{"2", "5"} {
		job, err := host.LoadJob("", host.Set("data.train=random:4:3"), host.Set("train.steps="+steps))
		must(t, err)
		finish(t, dir, job)
		if text := string(readFile(t, dir, "job.yaml")); !strings.Contains(text, "decay_steps: 2,") || !strings.Contains(text, " steps: "+steps) {
			t.Errorf("after %s steps the job is\n%s", steps, text)
		}
	}
}
