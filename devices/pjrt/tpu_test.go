//go:build unix

package pjrt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// withPCI gives the machine Google's devices with those ids.
func withPCI(t *testing.T, ids ...string) {
	t.Helper()
	substitute(t, &pciDevices, t.TempDir())
	for i, id := range ids {
		writeFile(t, filepath.Join(pciDevices, fmt.Sprint(i), "vendor"), "0x1ae0\n")
		writeFile(t, filepath.Join(pciDevices, fmt.Sprint(i), "device"), id+"\n")
	}
}

func TestLibtpu(t *testing.T) {
	m := newMock(t, "libtpu.so")
	for _, name := range []string{
		"JAX_FORCE_TPU_INIT", "TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES", "TPU_CHIPS_PER_PROCESS_BOUNDS", "TPU_PROCESS_BOUNDS",
	} {
		unsetenv(t, name)
	}
	const networkCard, chip = "0x0042", "0x0063"

	t.Run("is not loaded without a TPU", func(t *testing.T) {
		withPCI(t, networkCard)
		if _, _, err := New(Config{Library: m.library}); !errors.Is(err, ErrNoTPU) || m.calls() != "" {
			t.Errorf("got %v, or the library was called", err)
		}
	})

	withPCI(t, chip, networkCard, chip)
	t.Run("leaves the signals to Go", func(t *testing.T) {
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
		defer signal.Stop(signals)
		m.open(Config{})
		for _, sent := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
			must(t, syscall.Kill(os.Getpid(), sent))
			select {
			case <-signals:
			case <-time.After(patience):
				t.Errorf("the library's handler took the signal %q", sent)
			}
		}
	})

	t.Run("gives a rank one chip", func(t *testing.T) {
		_, _, err := New(Config{Library: m.library, LocalRank: new(2)})
		mustMention(t, err, "more ranks than its 2 TPU chips")
		_, _, err = New(Config{Library: m.library, LocalRank: new(1), Replicas: 2})
		mustMention(t, err, "start one rank on each machine")
		m.open(Config{LocalRank: new(0), Replicas: 2})
		for _, rank := range []int{1, 0} { // the second finds the choice made, as by a launcher
			m.open(Config{LocalRank: &rank})
			if got := os.Getenv("TPU_VISIBLE_CHIPS") + " of " + os.Getenv("TPU_CHIPS_PER_PROCESS_BOUNDS"); got != "1 of 1,1,1" {
				t.Errorf("rank %d got chip %s", rank, got)
			}
		}
	})

	t.Run("is given up if it hangs", func(t *testing.T) {
		gate := filepath.Join(t.TempDir(), "gate")
		t.Setenv("MOCK_WAIT_FOR", gate)
		m.calls()
		_, _, err := Open(t.Context(), Config{Library: m.library}, time.Millisecond)
		mustMention(t, err, "libtpu.so has not started in 1ms")
		writeFile(t, gate, "")
		if !m.waitFor("option cpu_device_count=1\ndestroy") {
			t.Error("the client that came too late was not closed")
		}
	})
}

func TestWaitingForNativeCodeEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	returned, discarded := make(chan struct{}), make(chan int)
	work := func() (int, error) {
		cancel()
		<-returned
		return 7, nil
	}
	_, err := unlessAbandoned(ctx, work, func(late int) { discarded <- late })
	close(returned)
	if late := <-discarded; !errors.Is(err, context.Canceled) || late != 7 {
		t.Errorf("got %v, and discarded %d", err, late)
	}
}
