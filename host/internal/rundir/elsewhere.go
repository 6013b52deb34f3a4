package rundir

// Elsewhere stands for a directory that another process writes. It drops metrics, checkpoints and the model.
func Elsewhere(path string) *Dir {
	return &Dir{Path: path, Metrics: &Metrics{keys: map[string][]byte{}}, elsewhere: true}
}
