package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestDetectLaunch(t *testing.T) {
	if runtime.GOOS == "darwin" {
		t.Skip("the libraries have other names")
	}
	for environment, want := range map[string]string{
		"SLURM_NTASKS=8": "0",
		"OMPI_COMM_WORLD_SIZE=4 SLURM_STEP_NUM_TASKS=2": "4 libmpi.so.40",
		"PMI_SIZE=4 SLURM_STEP_NUM_TASKS=2":             "4 libmpich.so.12",
		"SLURM_STEP_NUM_TASKS=2 PMIX_RANK=0":            "2 libmpi.so.40",
		"PMI_SIZE=3 TRAINHOST_MPI=openmpi":              "3 libmpi.so.40",
		"PMI_SIZE=3 TRAINHOST_MPI=/opt/libmpi.so":       "3 /opt/libmpi.so",
		"PMI_SIZE=3 TRAINHOST_MPI=none":                 "0",
	} {
		l := detectLaunch(func(name string) string {
			_, rest, _ := strings.Cut(" "+environment, " "+name+"=")
			value, _, _ := strings.Cut(rest, " ")
			return value
		})
		got := fmt.Sprint(l.Ranks)
		if l.Ranks > 0 {
			got += " " + l.libraries[0]
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", environment, got, want)
		}
	}
}

func TestMPIConstantsMatchHeaders(t *testing.T) {
	common := fmt.Sprintf("MPI_SUCCESS == 0 && MPI_THREAD_FUNNELED == %d && MPI_MAX_ERROR_STRING <= %d && MPI_MAX_LIBRARY_VERSION_STRING <= %d && "+
		"sizeof(MPI_Request) <= sizeof(void *) && ", threadFunneled, maxErrorString, maxVersion)
	m := mpichABI
	for compiler, claim := range map[string]string{
		"mpicc.mpich": fmt.Sprintf("MPI_COMM_WORLD == %d && MPI_BYTE == %d && MPI_ERRORS_RETURN == %d && (long)MPI_STATUS_IGNORE == %d && MPI_ANY_SOURCE == %d",
			m.world, m.byteType, m.errorsReturn, m.statusIgnore, m.anySource),
		"mpicc.openmpi": fmt.Sprintf("(void *)MPI_COMM_WORLD == &%s && (void *)MPI_BYTE == &%s && (void *)MPI_ERRORS_RETURN == &%s && !MPI_STATUS_IGNORE && MPI_ANY_SOURCE == %d",
			openMPIWorld, openMPIByte, openMPIErrorsReturn, openMPIAnySource),
	} {
		t.Run(compiler, func(t *testing.T) {
			tooltest.Need(t, compiler)
			cmd := exec.CommandContext(t.Context(), compiler, "-x", "c", "-fsyntax-only", "-")
			cmd.Stdin = strings.NewReader("#include <mpi.h>\n_Static_assert(" + common + claim + ", \"a constant differs\");\n")
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}

func TestMPIMessages(t *testing.T) {
	if launch := detectLaunch(os.Getenv); os.Getenv(tooltest.RankVariable) != "" {
		runtime.LockOSThread()
		sendPiece(t, launch)
		return
	}
	tooltest.EachMPI(t, func(t *testing.T, launcher tooltest.Launcher) {
		if output, err := launcher.Command(t, 2, os.Args[0], "-test.run=^TestMPIMessages$").CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, output)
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
