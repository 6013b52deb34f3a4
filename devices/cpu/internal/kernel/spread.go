package kernel

// Work is counted in bytes copied, or what takes as long.
const (
	workPerTask = 1 << 16 // the least that repays handing it to a thread
	scalarWork  = 16      // one element in a tight Go loop
	typedWork   = 128     // one element through tensor.At and tensor.Set
)

// part is one task's share of a kernel's items.
type part struct{ task, begin, end int }

// spreader divides items among tasks in a fixed way.
type spreader struct {
	items, tasks int
	body         func(*Call, part)
	call         *Call // during run
}

func (t Target) tasks(items, workPerItem int) int {
	return max(1, min(t.Threads, items, items*workPerItem/workPerTask))
}

// spread returns a Run that calls body on shares of the items, in parallel if they are worth it.
func (t Target) spread(items, workPerItem int, body func(*Call, part)) func(*Call) error {
	return t.spreader(items, workPerItem, body).run
}

func (t Target) spreader(items, workPerItem int, body func(*Call, part)) *spreader {
	return &spreader{items: items, tasks: t.tasks(items, workPerItem), body: body}
}

func (s *spreader) stages(finish func() error) stages {
	return stages{
		tasks: min(s.tasks, s.items), begin: func(c *Call) error { s.call = c; return nil },
		do: func(task int) { s.Do(task, 0) }, finish: finish,
	}
}

func (s *spreader) run(c *Call) error {
	if s.call = c; s.tasks > 1 {
		c.Pool.Run(s.tasks, s)
	} else if s.items > 0 {
		s.Do(0, 0)
	}
	return nil
}

func (s *spreader) Do(task, _ int) {
	s.body(s.call, part{task, task * s.items / s.tasks, (task + 1) * s.items / s.tasks})
}

// inTurn returns a Run that stops at the first of steps to fail.
func inTurn(steps ...func(*Call) error) func(*Call) error {
	return func(c *Call) error {
		for _, step := range steps {
			if err := step(c); err != nil {
				return err
			}
		}
		return nil
	}
}
