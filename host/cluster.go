package host

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/trainhost/trainhost/devices/cluster"
	"github.com/trainhost/trainhost/host/internal/run"
)

// DefaultRankTimeout is how long one rank may keep another waiting, unless [JoinCluster] is told otherwise.
const DefaultRankTimeout = 5 * time.Minute

// ErrNoLauncher is the error of [JoinCluster] in a process that neither mpirun nor srun started.
var ErrNoLauncher = cluster.ErrNoLauncher

// Cluster is this process's place among the ranks that an MPI launcher started. All ranks must make the same calls
// with it, one at a time. Once a run has failed on any of them, it is good only for Close.
type Cluster struct {
	group *cluster.Group
}

// JoinCluster starts MPI, which a process can do once, and raises GOMAXPROCS by one for its thread.
// A rank that keeps another waiting for timeout fails the job; 0 means [DefaultRankTimeout].
func JoinCluster(ctx context.Context, timeout time.Duration) (*Cluster, error) {
	group, err := cluster.Join(ctx, cmp.Or(timeout, DefaultRankTimeout))
	if err != nil {
		return nil, err
	}
	return &Cluster{group}, nil
}

// Rank returns this process's number. Rank 0 writes the run directory and reports progress. That of a nil Cluster is 0.
func (c *Cluster) Rank() int {
	if c == nil {
		return 0
	}
	return c.group.Rank()
}

// LoadRunJob is LoadJob of [RunJobFile], for a directory that only rank 0 need see.
func (c *Cluster) LoadRunJob(ctx context.Context, dir string, overrides ...Override) (*Job, error) {
	var file struct{ Path, Text []byte }
	if c.Rank() == 0 {
		if file.Path = []byte(RunJobFile(dir)); len(file.Path) > 0 {
			var err error
			if file.Text, err = os.ReadFile(string(file.Path)); err != nil {
				return nil, err
			}
		}
	}
	files, err := cluster.GatherJSON(ctx, c.group, file)
	switch {
	case err != nil:
		return nil, publicError(err)
	case len(files[0].Path) == 0:
		return LoadJob("", overrides...)
	}
	return ParseJob(string(files[0].Path), files[0].Text, overrides...)
}

// Fail ends the job on all ranks, for a cause outside [Train], which does so itself. It returns the error to show.
func (c *Cluster) Fail(cause error) error {
	_, isMistake := errors.AsType[*JobError](cause)
	return run.FailGroup(c.group, cause, isMistake)
}

// Close shuts MPI down. A launcher kills all ranks when one exits with a failure, so rank 0 should show its error
// first. The others wait up to 10 seconds for that, and shown tells them that they need not show theirs.
func (c *Cluster) Close() (shown bool, err error) {
	reported, err := c.group.Close()
	return reported || err == nil, err
}
