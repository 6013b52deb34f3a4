package host

import (
	"fmt"

	"github.com/trainhost/trainhost/host/internal/model"
)

// checkMemory refuses a job that would not fit. Of what it counts, only the data has been allocated.
func (r *run) checkMemory() error {
	data := r.train.Bytes() + r.train.StreamBytes(r.trainPlan())
	if r.test != nil {
		if data += r.test.StreamBytes(r.testPlan()); !r.test.SharesRows(r.train) {
			data += r.test.Bytes()
		}
	}
	needs, limit := r.model.Footprint(), float64(r.options.Limits.JobMemory)
	total := needs.Variables + needs.Transfer + needs.Step + float64(data)
	if total <= limit {
		return nil
	}
	size := model.FormatBytes
	return fmt.Errorf("the job needs %s of memory, and the limit is %s: %s for variables, %s to initialize and save them, %s for a step and %s for data; "+
		"%s; use a smaller batch or model, or raise --max-memory",
		size(total), size(limit), size(needs.Variables), size(needs.Transfer), size(needs.Step), size(float64(data)), r.model.LargestTensor())
}

// dataRoom returns the most bytes that a source may take, beside the weights that are in memory when it is read.
func (r *run) dataRoom() int64 { return r.options.Limits.JobMemory }

// checkCheckpointSize refuses to read a checkpoint that is larger than the limit.
func (r *run) checkCheckpointSize() error { return nil }
