package model

import (
	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/data"
)

// Prefetch comes before Train, and lets the device copy the batch after that one while it computes. peek returns that batch, or nil.
// It is called during Train if at all, on another goroutine. The batch must not change until it has been trained on.
func (m *Model) Prefetch(peek func() *data.Batch) {
	if m.runsInRounds() { // which are fed copies of their batches
		return
	}
	strategy := m.config.Strategy
	strategy.Device().Prefetch(func() (feeds []devices.Feed) {
		batch := peek()
		if batch == nil {
			return nil
		}
		columns := batch.Signature().Columns
		first, _ := strategy.OwnRows(len(batch.Rows))
		for _, rows := range strategy.OwnShards(len(batch.Rows)) {
			feed := devices.Feed{}
			newShardViews(feed, columns, rows).point(batch, first)
			feeds = append(feeds, feed)
			first += rows
		}
		return feeds
	})
}
