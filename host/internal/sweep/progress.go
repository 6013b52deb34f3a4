package sweep

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trainhost/trainhost/host/internal/run"
	"github.com/trainhost/trainhost/host/internal/rundir"
)

const reportInterval = 100 * time.Millisecond

// Progress has the fields of host.SweepProgress, which documents them.
type Progress struct {
	IsChecking                                bool
	Runs, Running, Finished, Diverged, Failed int
	Share                                     float64
	Elapsed, Left                             time.Duration
}

func (s *sweep) report(p Progress) {
	if s.options.Report != nil {
		s.options.Report(p)
	}
}

// tracker adds up the progress of all runs, and makes the caller's calls one at a time. A step takes no lock.
type tracker struct {
	report   func(Progress)
	runEnded func(Result)
	started  time.Time
	closing  chan struct{}
	ticker   sync.WaitGroup

	mu     sync.Mutex
	counts Progress
	live   []*liveRun
	// trained is the work, in whole runs, of those that have ended in this process. One that diverges early adds little.
	trained float64
}

// liveRun is the progress of one.
type liveRun struct {
	step, steps, firstStep atomic.Int64
}

func (r *liveRun) update(p run.Progress) {
	r.firstStep.Store(p.FirstStep)
	r.step.Store(p.Step)
	r.steps.Store(max(p.Steps, 1))
}

func (r *liveRun) hasStepped() bool { return r.steps.Load() > 0 }

// shares returns how much of the run is done, and how much was done in this process.
func (r *liveRun) shares() (done, trained float64) {
	steps := float64(r.steps.Load())
	if steps == 0 {
		return 0, 0
	}
	step := float64(r.step.Load())
	return min(step/steps, 1), (step - float64(r.firstStep.Load())) / steps
}

func newTracker(combinations []*combination, options Options) *tracker {
	t := &tracker{report: options.Report, runEnded: options.RunEnded, started: time.Now(), closing: make(chan struct{})}
	t.counts.Runs = len(combinations)
	for _, c := range combinations {
		t.count(c)
	}
	if t.report != nil {
		t.ticker.Go(t.tick)
	}
	return t
}

func (t *tracker) tick() {
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	for {
		select {
		case <-t.closing:
			return
		case <-ticker.C:
			t.mu.Lock()
			t.send()
			t.mu.Unlock()
		}
	}
}

func (t *tracker) close() {
	close(t.closing)
	t.ticker.Wait()
}

func (t *tracker) count(c *combination) {
	switch {
	case c.isPending:
	case c.State == rundir.StateFinished:
		t.counts.Finished++
	case c.State == rundir.StateDiverged:
		t.counts.Diverged++
	default:
		t.counts.Failed++
	}
}

func (t *tracker) begin() *liveRun {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := &liveRun{}
	t.live = append(t.live, r)
	return r
}

func (t *tracker) end(r *liveRun, c *combination) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.live = slices.DeleteFunc(t.live, func(other *liveRun) bool { return other == r })
	if c.isPending {
		return
	}
	_, trained := r.shares()
	t.trained += trained
	t.count(c)
	t.send()
	if t.runEnded != nil {
		t.runEnded(c.Result)
	}
}

// send needs the lock.
func (t *tracker) send() {
	if t.report == nil {
		return
	}
	p := t.counts
	p.Running = len(t.live)
	p.Elapsed = time.Since(t.started)
	done, trained := float64(p.Finished+p.Diverged+p.Failed), t.trained
	for _, r := range t.live {
		ownDone, ownTrained := r.shares()
		done += ownDone
		trained += ownTrained
	}
	p.Share = done / float64(p.Runs)
	if trained > 0 {
		p.Left = time.Duration(min(float64(p.Elapsed)*(float64(p.Runs)-done)/trained, math.MaxInt64/2))
	}
	t.report(p)
}
