package cpu

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// randomTasks returns tasks over some variables, each of which one buffer asks to replace.
func randomTasks(r *rand.Rand) []*task {
	sizes := []int{0, 100, 64 << 10, 96 << 10}
	var variables, readable []*buffer
	for range 6 {
		v := &buffer{bytes: sizes[r.IntN(len(sizes))]}
		v.storage = &storage{}
		variables = append(variables, v)
		readable = append(readable, v)
	}
	var tasks []*task
	for id := range 30 {
		inPlace := r.IntN(2) == 0
		t := &task{id: id, rank: r.IntN(30), inPlace: func(int, *buffer) bool { return inPlace }}
		for _, i := range r.Perm(len(readable))[:r.IntN(4)] {
			t.reads = append(t.reads, readable[i])
		}
		for range 1 + r.IntN(2) {
			b := &buffer{bytes: sizes[r.IntN(len(sizes))]}
			if len(variables) > 0 && r.IntN(6) == 0 {
				b.bytes, b.replaces, variables = variables[0].bytes, variables[0], variables[1:]
			}
			t.writes = append(t.writes, b)
		}
		tasks, readable = append(tasks, t), append(readable, t.writes...)
	}
	return tasks
}

func overlap(a, b *buffer) bool {
	if a.storage != nil || b.storage != nil {
		return a.storage == b.storage
	}
	return a.offset < b.offset+b.bytes && b.offset < a.offset+a.bytes
}

func TestEveryReadSeesItsWrite(t *testing.T) {
	replaced, reused := 0, 0
	for seed := range uint64(300) {
		tasks := randomTasks(rand.New(rand.NewPCG(seed, 0)))
		order := schedule(tasks)
		size := planArena(order)
		if len(order) != len(tasks) {
			t.Fatalf("seed %d: %d of %d tasks run", seed, len(order), len(tasks))
		}
		var known []*buffer
		intact := map[*buffer]bool{}
		for _, current := range tasks {
			for _, b := range current.reads {
				if b.storage != nil && b.replaces == nil {
					known, intact[b] = append(known, b), true
				}
			}
		}
		for _, current := range order {
			if slices.ContainsFunc(current.reads, func(b *buffer) bool { return !intact[b] }) {
				t.Fatalf("seed %d: task %d reads a buffer that is unwritten or overwritten", seed, current.id)
			}
			for write, b := range current.writes {
				if b.storage != nil {
					replaced++
				} else if b.offset%cacheLine != 0 || b.offset+b.bytes > size {
					t.Fatalf("seed %d: %d bytes at %d in an arena of %d", seed, b.bytes, b.offset, size)
				}
				for _, other := range known {
					if !overlap(b, other) {
						continue
					}
					reused++
					intact[other] = false
					aligned := b.offset == other.offset && b.bytes == other.bytes && current.inPlace(write, other)
					if slices.Contains(current.writes, other) || slices.Contains(current.reads, other) && !aligned {
						t.Fatalf("seed %d: task %d writes over its own operand", seed, current.id)
					}
				}
				known, intact[b] = append(known, b), true
			}
		}
	}
	if replaced == 0 || reused <= replaced {
		t.Errorf("%d variables were replaced in place and memory was reused %d times", replaced, reused)
	}
}
