package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/devices/pjrt"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/job"
)

// openDevice also returns how many replicas the device offers to a job that asks for no number.
func openDevice(ctx context.Context, settings job.Strategy, env Environment, log notices) (device devices.Device, cores int, err error) {
	if env.Profile && settings.Device != "cpu" {
		return nil, 0, settings.Pos.Errorf("only the cpu device can profile; add --device cpu or leave out --profile")
	}
	switch settings.Device {
	case "cpu":
		device, err = cpu.New(cpu.Config{Threads: env.Threads, Profile: env.Profile, Peers: env.peerKernels})
		return device, 1, err
	case "reference":
		return reference.New(), 1, nil
	}
	config, err := findPJRT(ctx, settings, env)
	if err != nil {
		return nil, 0, cmp.Or(ctx.Err(), err)
	}
	config.Replicas = settings.Replicas
	config.LocalRank = env.localRank
	config.Warn = log.warn
	device, info, err := pjrt.Open(ctx, config, max(pjrt.StartTime, env.Limits.PrepareTime))
	if err != nil {
		return nil, 0, err
	}
	log.inform("running on %d x %s through %s", len(info.Kinds), info.Kinds[0], config.Library)
	if env.watchPJRT != nil {
		device = env.watchPJRT(device)
	}
	return device, len(info.Kinds), nil
}

// findPJRT returns where the library of the job's device is.
func findPJRT(ctx context.Context, settings job.Strategy, env Environment) (pjrt.Config, error) {
	if settings.Device != "cuda" {
		library, err := findPJRTLibrary(ctx, settings, env.PJRTLibrary)
		return pjrt.Config{Library: library}, err
	}
	config, err := pjrt.FindCUDA(ctx)
	if err != nil {
		return pjrt.Config{}, fmt.Errorf("cannot use the cuda device: %w; --device cpu needs no GPU", err)
	}
	return config, nil
}

// findPJRTLibrary prefers the job's library to the one that the program offers.
func findPJRTLibrary(ctx context.Context, settings job.Strategy, offered string) (string, error) {
	_, named, _ := strings.Cut(settings.Device, ":")
	library := cmp.Or(named, offered, os.Getenv(pjrt.LibraryVariable))
	if library != "" {
		return library, nil
	}
	if settings.Type != "tpu" {
		return "", settings.Pos.Errorf("the pjrt device needs a library; pass --device pjrt:PATH or set %s, or pass --device cpu",
			pjrt.LibraryVariable)
	}
	library = pjrt.FindTPU(ctx)
	if library != "" {
		return library, nil
	}
	return "", errors.New("the tpu strategy found no libtpu: TPU_LIBRARY_PATH is not set, and Python has no libtpu package; " +
		"pass --device pjrt:PATH to use a PJRT library, or --device cpu to apply the same rules without an accelerator")
}
