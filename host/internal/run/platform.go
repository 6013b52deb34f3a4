package run

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/host/internal/basemodel"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/strategies"
)

const (
	// tick is the unit in which supervised work is charged. A suspended process misses its ticks, so Ctrl-Z costs nothing.
	tick = 50 * time.Millisecond
	// grace is how long stopped work has to end by itself.
	grace = 500 * time.Millisecond
)

// platform is what an engine runs on. It opens before the data is read, since the plugins say which columns a job needs.
type platform struct {
	device   devices.Device
	strategy *strategies.Strategy
	plugins  *plugins
	// base is nil unless the job has a pretrained model. The platform closes it.
	base   *basemodel.Model
	limits Limits
	// logger takes what plugins print, on every rank.
	logger *zap.Logger
	// abandoned is nil, or closed when work that supervise gave up on has ended.
	abandoned <-chan struct{}
}

// openPlatform takes over the plugins if it succeeds. Under tpu it gives the job the device's number of replicas, unless it has one.
func openPlatform(ctx context.Context, spec *job.Job, plugins *plugins, env Environment, c coordinator, log notices) (*platform, error) {
	settings := &spec.Strategy
	device, cores, err := openDevice(ctx, *settings, env, log)
	if err != nil {
		return nil, err
	}
	if settings.Type == "tpu" {
		settings.Replicas = cmp.Or(settings.Replicas, cores)
	}
	config := strategies.Config{
		Name: settings.Type, Replicas: settings.Replicas, Device: device, Seed: spec.Train.Seed, ShardOptimizer: settings.ShardOptimizer,
	}
	strategy, err := strategies.New(c.spread(config))
	if err != nil {
		_ = device.Close()
		return nil, settings.Pos.Errorf("%w", err)
	}
	return &platform{device: device, strategy: strategy, plugins: plugins, limits: env.Limits.on(device.Name()), logger: env.Logger}, nil
}

// close frees the device and the plugins, in the background if abandoned work still holds them.
func (p *platform) close() {
	free := func() {
		_ = p.device.Close()
		_ = p.plugins.registry.Close()
		p.base.Close()
	}
	if p.abandoned == nil {
		free()
		return
	}
	go func() {
		<-p.abandoned
		free()
	}()
}

// supervise runs work on the graphs that plugins made. A panic becomes an error. When ctx ends or
// PrepareTime is over, it returns even if work does not, and the platform is then good only for close.
func (p *platform) supervise(ctx context.Context, work func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var err error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer func() {
			cause := recover()
			if cause != nil {
				err = fmt.Errorf("internal error in the host while it prepared the graph of %s, please report it: %v\n%s",
					p.plugins.names(), cause, debug.Stack())
			}
		}()
		err = work(ctx)
	}()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	left := p.limits.PrepareTime
	for ctx.Err() == nil {
		select {
		case <-ended:
			return err
		case <-ctx.Done():
		case <-ticker.C:
			left -= tick
			if left <= 0 {
				stop(fmt.Errorf("preparing the graph of %s took more than %v; if that is expected, raise --max-prepare-time",
					p.plugins.names(), p.limits.PrepareTime))
			}
		}
	}
	select {
	case <-ended:
	case <-time.After(grace):
		p.abandoned = ended
	}
	return context.Cause(ctx)
}
