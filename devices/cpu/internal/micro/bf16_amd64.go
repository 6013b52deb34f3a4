package micro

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
