package micro

// tileConfig makes all eight tiles 16 rows of 64 bytes, in palette 1.
var tileConfig = func() (config [lineBytes]byte) {
	config[0] = 1
	for tile := range 8 {
		config[16+2*tile], config[48+tile] = lineBytes, 16
	}
	return config
}()

// interleaving picks the first 16 and the last 16 elements of two lines, in turns.
var interleaving = func() (indices [2 * HalfLine]uint16) {
	for i := range indices {
		indices[i] = uint16(i/2 + i%2*HalfLine)
	}
	return indices
}()

func configureTiles()

func releaseTiles()

//go:noescape
func multiplyBF16AVX512(p *BF16Product)

//go:noescape
func multiplyTilesAVX512(p *BF16Product)

//go:noescape
func gatherAVX512(p *packing)

//go:noescape
func interleaveAVX512(p *packing)

//go:noescape
func transposePairsAVX512(p *packing)
