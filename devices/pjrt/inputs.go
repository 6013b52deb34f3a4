package pjrt

import (
	"bytes"
	"cmp"
	"unsafe"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/tensor"
)

// inputCache holds inputs that are on the device before their run starts, so that its first program need not wait for them.
// Small ones stay from run to run for as long as their elements do. Batches are uploaded while the run before theirs computes.
type inputCache struct {
	client *capiClient
	// small has the last value of each small input. The cache is one of its users.
	small map[inputKey]*storage
	// prefetched has inputs that no run has taken yet.
	prefetched map[inputKey]*storage
	// upcoming is nil, or what Prefetch was given for the next run.
	upcoming func() []devices.Feed
	// underWay is nil, or delivers what the current run is prefetching.
	underWay chan map[inputKey]*storage
}

type inputKey struct {
	replica int
	name    string
}

// smallInput is the most bytes of an input that is compared with its last value, such as a learning rate or a count of rows.
const smallInput = 64

// storageOf returns the storage for what a run is fed, which may have its buffer already.
func (c *inputCache) storageOf(key inputKey, fed *tensor.Tensor) (*storage, error) {
	if s := c.prefetched[key]; s != nil && isSameMemory(s.tensor, fed) {
		delete(c.prefetched, key)
		return s, nil
	}
	if len(fed.Data) > smallInput {
		return &storage{tensor: fed}, nil
	}
	last := c.small[key]
	if last != nil && last.tensor.Type().Equal(fed.Type()) && bytes.Equal(last.tensor.Data, fed.Data) {
		return last, nil
	}
	c.small[key] = &storage{tensor: fed.Clone(), users: 1}
	if last == nil {
		return c.small[key], nil
	}
	return c.small[key], last.leave(c.client)
}

func isSameMemory(a, b *tensor.Tensor) bool {
	return a.Type().Equal(b.Type()) && unsafe.SliceData(a.Data) == unsafe.SliceData(b.Data)
}

// startPrefetch uploads the upcoming inputs in the background, unless that has begun or was not asked for.
func (c *inputCache) startPrefetch() {
	upcoming := c.upcoming
	if upcoming == nil || c.underWay != nil {
		return
	}
	uploaded := make(chan map[inputKey]*storage, 1)
	c.underWay = uploaded
	go func() { uploaded <- c.upload(upcoming()) }()
}

func (c *inputCache) upload(feeds []devices.Feed) map[inputKey]*storage {
	uploaded := map[inputKey]*storage{}
	for replica, feed := range feeds {
		for name, t := range feed {
			if len(t.Data) == 0 {
				continue
			}
			if buffer, err := c.client.Upload(t, replica); err == nil { // otherwise its own run tries again, and reports why
				uploaded[inputKey{replica: replica, name: name}] = &storage{tensor: t, buffer: buffer}
			}
		}
	}
	return uploaded
}

// finishPrefetch ends a run. If a prefetch was asked for, the earlier one is dropped, since its memory may now change.
func (c *inputCache) finishPrefetch() error {
	if c.upcoming == nil {
		return nil
	}
	stale := c.prefetched
	c.prefetched = nil
	if c.underWay != nil {
		c.prefetched = <-c.underWay
	}
	c.upcoming, c.underWay = nil, nil
	return c.release(stale)
}

func (c *inputCache) release(inputs map[inputKey]*storage) (err error) {
	for _, s := range inputs {
		err = cmp.Or(err, c.client.Release(s.buffer))
	}
	return err
}

func (c *inputCache) close() error { return cmp.Or(c.release(c.small), c.release(c.prefetched)) }
