package parquet

import (
	"math"
	"math/big"
	"strconv"
	"sync"

	"github.com/parquet-go/parquet-go/format"
	"github.com/x448/float16"
)

// The widest decimals are Arrow's, of 256 bits.
const (
	mostDecimalBytes  = 32
	mostDecimalDigits = 76
)

// addDecimal keeps all the digits of whole numbers, which databases use for ids.
func (c *converter) addDecimal(value []byte) error {
	var unscaled big.Int
	switch {
	case c.physical == format.Int32 || c.physical == format.Int64:
		unscaled.SetInt64(signed(value))
	case len(value) == 0 || len(value) > mostDecimalBytes:
		return damaged("a decimal has %d bytes", len(value))
	default:
		setTwosComplement(&unscaled, value)
	}
	// Up to these, both numbers are exact as floats, and so their quotient is rounded as the decimal's text would be.
	const exactBits, exactScale = 53, 22
	switch {
	case c.scale == 0 && unscaled.IsInt64():
		c.cells.Integer(unscaled.Int64())
	case c.scale == 0:
		c.addText(unscaled.Append(c.text[:0], 10))
	case unscaled.BitLen() <= exactBits && c.scale <= exactScale:
		c.cells.Number(float64(unscaled.Int64()) / math.Pow10(c.scale))
	default:
		number, _ := strconv.ParseFloat(unscaled.String()+"e-"+strconv.Itoa(c.scale), 64)
		c.cells.Number(number)
	}
	return nil
}

// setTwosComplement reads a big-endian integer.
func setTwosComplement(number *big.Int, value []byte) {
	number.SetBytes(value)
	if value[0] >= 0x80 {
		number.Sub(number, new(big.Int).Lsh(big.NewInt(1), uint(8*len(value))))
	}
}

// halves has for the bits of each float16 the shortest decimal that rounds to it: 0.1, and not 0.0999756.
var halves = sync.OnceValue(func() *[1 << 16]float64 {
	var table [1 << 16]float64
	for bits := range table {
		table[bits] = shortest(float16.Frombits(uint16(bits)))
	}
	return &table
})

func shortest(half float16.Float16) float64 {
	exact := float64(half.Float32())
	if !half.IsFinite() {
		return exact
	}
	for decimals := 0; ; decimals++ {
		// A power of two has more room above it than below, so the decimal above may fit where the nearest does not.
		for _, value := range []float64{exact, exact * (1 + 0x1p-12)} {
			rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', decimals, 64), 64)
			if float16.Fromfloat32(float32(rounded)) == half {
				return rounded
			}
		}
	}
}
