package sweep

const (
	// runAllowance is for what each further run holds and no job's limit counts: its plugins' instances and its graphs.
	runAllowance = 48 << 20
	// A step that works on halfSerialBytes spends about half of its time on what more threads cannot speed up.
	// A far larger one spends leastSerialShare.
	halfSerialBytes  = 2 << 20
	leastSerialShare = 0.05
)

// schedule says how the runs share the machine.
type schedule struct {
	// parallel is the number of runs at once. Each has that many threads, and that many bytes as its limit.
	parallel, threads int
	memory            int64
}

// resources is what a schedule follows from. It holds no measured time, so the same command always gets the same threads.
type resources struct {
	runs, cores int
	memory      int64
	// threads and parallel are 0 unless they are prescribed.
	threads, parallel int
	// most is the number of runs that the memory and the device allow at once.
	most int
	// stepBytes is the memory that a step works on, which stands for its size.
	stepBytes float64
}

// schedule returns the one that is likely to end first. One thread a run wastes least, unless the last round leaves many cores idle.
func (r resources) schedule() schedule {
	most := max(min(r.most, r.runs, r.fitting(0)), 1)
	switch {
	case r.parallel > 0:
		return r.with(min(r.parallel, most))
	case r.threads > 0:
		return r.with(min(max(r.cores/r.threads, 1), most))
	}
	best := r.with(1)
	for parallel := 2; parallel <= min(r.cores, most); parallel++ {
		if candidate := r.with(parallel); r.duration(candidate) < r.duration(best) {
			best = candidate
		}
	}
	return best
}

func (r resources) with(parallel int) schedule {
	s := schedule{parallel: parallel, threads: r.threads, memory: (r.memory - int64(parallel-1)*runAllowance) / int64(parallel)}
	if s.threads == 0 {
		s.threads = max(r.cores/parallel, 1)
	}
	return s
}

// fitting returns how many runs that each need those bytes fit at once.
func (r resources) fitting(bytes float64) int {
	return int((float64(r.memory) + runAllowance) / (max(bytes, 1<<20) + runAllowance))
}

// duration estimates the sweep's time by Amdahl's law, in units of one run on one thread.
func (r resources) duration(s schedule) float64 {
	serial := max(halfSerialBytes/(halfSerialBytes+r.stepBytes), leastSerialShare)
	rounds := (r.runs + s.parallel - 1) / s.parallel
	return float64(rounds) * (serial + (1-serial)/float64(s.threads))
}
