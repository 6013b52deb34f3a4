package host

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/devices/pjrt"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/strategies"
)

func (r *run) openStrategy(ctx context.Context) (*strategies.Strategy, error) {
	s := &r.job.Strategy
	if r.options.Profile && s.Device != "cpu" {
		return nil, s.Pos.Errorf("only the cpu device can profile; add --device cpu or leave out --profile")
	}
	cores, err := r.openDevice(ctx)
	if err != nil {
		return nil, err
	}
	if s.Type == "tpu" {
		s.Replicas = cmp.Or(s.Replicas, cores)
	}
	strategy, err := strategies.New(r.spread(strategies.Config{Name: s.Type, Replicas: s.Replicas, Device: r.device, Seed: r.job.Train.Seed}))
	if err != nil {
		return nil, s.Pos.Errorf("%w", err)
	}
	return strategy, nil
}

// openDevice returns how many replicas the device offers to a job that asks for no number.
func (r *run) openDevice(ctx context.Context) (cores int, err error) {
	switch r.job.Strategy.Device {
	case "cpu":
		r.device, err = cpu.New(cpu.Config{Threads: r.options.Threads, Profile: r.options.Profile, Peers: r.peerKernels})
		return 1, err
	case "reference":
		r.device = reference.New()
		return 1, nil
	}
	library, err := r.pjrtLibrary(ctx)
	if err != nil {
		return 0, err
	}
	var info pjrt.Info
	if r.device, info, err = pjrt.New(pjrt.Config{Library: library, Replicas: r.job.Strategy.Replicas}); err != nil {
		return 0, err
	}
	r.inform("running on %d x %s through %s", len(info.Kinds), info.Kinds[0], library)
	return len(info.Kinds), nil
}

func (r *run) pjrtLibrary(ctx context.Context) (string, error) {
	s := r.job.Strategy
	_, named, _ := strings.Cut(s.Device, ":")
	if library := cmp.Or(named, r.options.PJRTLibrary, os.Getenv(pjrt.LibraryVariable)); library != "" {
		return library, nil
	}
	if s.Type != "tpu" {
		return "", s.Pos.Errorf("the pjrt device needs a library; pass --device pjrt:PATH or set %s, or pass --device cpu", pjrt.LibraryVariable)
	}
	if library := pjrt.FindTPU(ctx); library != "" {
		return library, nil
	}
	return "", errors.New("the tpu strategy found no libtpu: TPU_LIBRARY_PATH is not set, and Python has no libtpu package; " +
		"pass --device pjrt:PATH to use a PJRT library, or --device cpu to apply the same rules without an accelerator")
}
