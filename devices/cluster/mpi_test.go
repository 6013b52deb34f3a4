package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestMPIMessages(t *testing.T) {
	if os.Getenv(tooltest.RankVariable) != "" {
		launch, err := detectLaunch(thisProcess())
		tooltest.Check(t, err)
		runtime.LockOSThread()
		sendPiece(t, launch)
		return
	}
	run := func(t *testing.T, launcher tooltest.Launcher) {
		if output, err := launcher.Command(t, 2, os.Args[0], "-test.run=^TestMPIMessages$").CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, output)
		}
	}
	tooltest.EachMPI(t, func(t *testing.T, launcher tooltest.Launcher) {
		run(t, launcher)
		if launcher.Name == "mpich" {
			launcher.Args = append([]string{"-pmi-port"}, launcher.Args...)
			t.Run("pmi-port", func(t *testing.T) { run(t, launcher) })
		}
		if launcher.Name == "mvapich" { // whose Hydra suits that MPICH
			library := filepath.Join(tooltest.Home(t, mpich5Variable), "lib", standardNames[0])
			launcher.Env = []string{mpiVariable + "=" + library}
			t.Run("standard ABI", func(t *testing.T) { run(t, launcher) })
		}
	})
}

// sendPiece sends rank 1 a message of the largest size.
func sendPiece(t *testing.T, launch launchInfo) {
	w, err := startMPI(launch)
	tooltest.Check(t, err)
	data, err := w.Memory().allocate(pieceBytes)
	tooltest.Check(t, err)
	marks := []int{0, len(data) / 2, len(data) - 1}
	var request requestID
	if w.Rank() == 0 {
		for i, at := range marks {
			data[at] = byte(i + 1)
		}
		request, err = w.Send(1, 0, data)
	} else {
		request, err = w.Receive(0, 0, data)
	}
	for done := false; !done && err == nil; w.Yield() {
		done, err = w.Done(request)
	}
	for i, at := range marks {
		if err != nil || data[at] != byte(i+1) {
			t.Fatalf("byte %d is %d; error %v", at, data[at], err)
		}
	}
	if _, err := w.Send(0, 0, make([]byte, 8)); !errors.Is(err, errUnstable) {
		t.Errorf("a send from the heap gave %v", err)
	}
	if _, err := w.Receive(0, 0, make([]byte, 8)); !errors.Is(err, errUnstable) {
		t.Errorf("a receive into the heap gave %v", err)
	}
	if _, err := w.Send(w.Size(), 0, data[:1]); !strings.Contains(strings.ToLower(fmt.Sprint(err)), "invalid rank") {
		t.Errorf("a send to a rank that does not exist gave %v", err)
	}
	tooltest.Check(t, w.Close())
}
