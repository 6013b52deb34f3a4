//go:build !amd64

package micro

// Only the twins run here, so nothing calls these.

func configureTiles()                  {}
func releaseTiles()                    {}
func multiplyBF16AVX512(*BF16Product)  {}
func multiplyTilesAVX512(*BF16Product) {}
func gatherAVX512(*packing)            {}
func interleaveAVX512(*packing)        {}
func transposePairsAVX512(*packing)    {}
