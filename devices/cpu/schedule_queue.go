package cpu

import (
	"cmp"
	"container/heap"
)

// taskQueue gives back tasks lowest key first.
type taskQueue []queuedTask

type queuedTask struct {
	key  int
	task *task
}

func (q *taskQueue) push(key int, t *task) { heap.Push(q, queuedTask{key, t}) }

func (q *taskQueue) pop() *task { return heap.Pop(q).(queuedTask).task }

func (q taskQueue) Len() int { return len(q) }

func (q taskQueue) Less(i, j int) bool {
	return cmp.Or(q[i].key-q[j].key, q[i].task.id-q[j].task.id) < 0
}

func (q taskQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }

func (q *taskQueue) Push(x any) { *q = append(*q, x.(queuedTask)) }

func (q *taskQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
