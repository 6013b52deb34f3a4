//go:build !amd64 && !arm64

package micro

// Sweeps reports whether Dots and AddRows have assembly. Without it, Multiply is faster.
func (Kernels) Sweeps() bool { return false }

func dots(*sweep)    {}
func addRows(*sweep) {}
