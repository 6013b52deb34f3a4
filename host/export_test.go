package host

import (
	"time"

	"github.com/trainhost/trainhost/devices/cluster"
)

// InProcessCluster returns ranks that need no MPI.
func InProcessCluster(size int) (ranks []*Cluster) {
	for _, group := range cluster.InProcess(size, time.Minute) {
		ranks = append(ranks, &Cluster{group})
	}
	return ranks
}
