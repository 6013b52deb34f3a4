package autojob_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAChosenJobHeedsTheLossesColumns(t *testing.T) {
	table := filepath.Join(t.TempDir(), "a.csv")
	rows := lines(40, func(i int) string { return fmt.Sprintf("%d.5,%d.25,%c,0.%d", i, i*i, "pq"[i%2], i) })
	if err := os.WriteFile(table, []byte("size,price,kind,trust\n"+rows), 0o644); err != nil {
		t.Fatal(err)
	}
	for set, isClassifier := range map[string]bool{
		"loss.host.sample_weight=trust": true, "loss.host.target=kind": true, "loss.host.target=price": false,
	} {
		result, err := choose(t, table, set, "data.validation_split=0.2")
		if err != nil || math.IsNaN(result.Test.Accuracy) == isClassifier {
			t.Errorf("%s: got %+v, %v", set, result.Test, err)
		}
	}
	if _, err := choose(t, table, "loss.host.target=x"); err == nil || !strings.Contains(err.Error(), "write a job file") {
		t.Errorf("got %v", err)
	}
}
