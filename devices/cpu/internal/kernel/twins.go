package kernel

import "github.com/trainhost/trainhost/devices/cpu/internal/fuse"

// stages is a kernel's Run taken apart, so that the tasks of several kernels can share one dispatch.
type stages struct {
	tasks  int
	begin  func(*Call) error
	do     func(task int)
	finish func() error
}

// twin is one replica's kernel, and its stretches of the joint call.
type twin struct {
	*Kernel
	in, out part
	call    Call
}

// twins runs the same work for several replicas side by side. A thread then keeps to one
// replica's rows, which its cache still holds from the kernel before.
type twins struct {
	members []twin
	tasks   []twinTask
}

type twinTask struct {
	do     func(task int)
	number int
}

func (t Target) twins(g *fuse.Group) (*Kernel, error) {
	// This gives the fewest tasks that the threads can share evenly.
	share := Target{Level: t.Level, Features: t.Features, Threads: t.Threads / gcd(t.Threads, len(g.Members))}
	set := &twins{}
	k := &Kernel{Run: set.run, InPlace: set.inPlace}
	var last twin
	for _, member := range g.Members {
		own, err := share.New(member)
		if err != nil {
			k.Close()
			return nil, err
		}
		last = twin{
			Kernel: own, in: last.in.next(len(member.Inputs)), out: last.out.next(len(member.Outputs)),
		}
		k.ScratchBytes = max(k.ScratchBytes, len(g.Members)*wholeLines(own.ScratchBytes))
		set.members, k.loops = append(set.members, last), append(k.loops, own.loops...)
		for number := range own.stages.tasks {
			set.tasks = append(set.tasks, twinTask{own.stages.do, number})
		}
	}
	k.Name = last.Name
	return k, nil
}

func (s *twins) run(c *Call) error {
	spacing := evenSpacing(c.Scratch, len(s.members))
	for i := range s.members {
		m := &s.members[i]
		scratch := c.Scratch[i*spacing:][:spacing]
		m.call = Call{In: c.In[m.in.begin:m.in.end], Out: c.Out[m.out.begin:m.out.end], Scratch: scratch}
		if err := m.stages.begin(&m.call); err != nil {
			return err
		}
	}
	c.Pool.Run(len(s.tasks), s)
	for i := range s.members {
		if err := s.members[i].stages.finish(); err != nil {
			return err
		}
	}
	return nil
}

func (s *twins) Do(task, _ int) { s.tasks[task].do(s.tasks[task].number) }

func (s *twins) inPlace(output, input int) bool {
	for _, m := range s.members {
		if m.out.holds(output) {
			return m.in.holds(input) && m.InPlace(output-m.out.begin, input-m.in.begin)
		}
	}
	return false
}

func (p part) next(length int) part { return part{begin: p.end, end: p.end + length} }

func (p part) holds(i int) bool { return p.begin <= i && i < p.end }

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
