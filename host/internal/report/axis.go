package report

import (
	"math"
	"strconv"
)

// mostIntervals is about how many an axis has between its ticks.
const mostIntervals = 5

// axis maps values to the range from 0 to 1.
type axis struct {
	low, high   float64
	logarithmic bool
	ticks       []float64
}

func (a axis) place(x float64) float64 {
	if a.logarithmic {
		return math.Log(max(x, a.low)/a.low) / math.Log(a.high/a.low)
	}
	return (x - a.low) / (a.high - a.low)
}

// roundInterval returns 1, 2 or 5 times a power of ten.
func roundInterval(length float64) float64 {
	least := length / (mostIntervals + 1)
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= least {
			return factor * power
		}
	}
	return 10 * power
}

// stepAxis runs from 0 to the last step.
func stepAxis(last int64) axis {
	a := axis{high: float64(max(last, 1))}
	for tick, interval := 0.0, max(roundInterval(a.high), 1); tick <= a.high; tick += interval {
		a.ticks = append(a.ticks, tick)
	}
	return a
}

// linearAxis covers low to high, and ends at ticks.
func linearAxis(low, high float64) axis {
	if size := max(math.Abs(low), math.Abs(high)); size == 0 {
		high = 1
	} else if high-low < size*1e-4 { // flat, as far as labels could tell
		low, high = low-size/50, high+size/50
	}
	const rounding = 1e-5 // values are float32, so 0.001 is a little more than that
	interval := roundInterval((high - low) * (1 - rounding))
	var a axis
	for i := math.Floor(low/interval + rounding); i <= math.Ceil(high/interval-rounding); i++ {
		a.ticks = append(a.ticks, i*interval)
	}
	a.low, a.high = a.ticks[0], a.ticks[len(a.ticks)-1]
	return a
}

// logAxis covers positive values that are at least logRatio apart.
func logAxis(low, high float64) axis {
	a := axis{low: low / 1.2, high: high * 1.2, logarithmic: true}
	first, last := math.Ceil(math.Log10(a.low)), math.Floor(math.Log10(a.high))
	factors := []float64{1}
	if decades := math.Log10(a.high / a.low); decades < 2.5 {
		factors = []float64{1, 2, 5}
	} else if decades < 4 {
		factors = []float64{1, 3}
	}
	stride := max(math.Ceil((last-first)/mostIntervals), 1)
	for power := first - stride; power <= last; power += stride {
		for _, factor := range factors {
			if tick := factor * math.Pow(10, power); tick >= a.low && tick <= a.high {
				a.ticks = append(a.ticks, tick)
			}
		}
	}
	return a
}

// tickLabel is short, and as exact as the closest ticks need.
func tickLabel(x float64) string {
	suffix := ""
	switch size := math.Abs(x); {
	case size == 0:
		return "0"
	case size >= 1e9 || size < 0.99e-4:
		x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'e', 5, 64), 64)
		return shortExponent(strconv.FormatFloat(x, 'e', -1, 64))
	case size >= 1e6:
		x, suffix = x/1e6, "M"
	case size >= 1e3:
		x, suffix = x/1e3, "k"
	}
	return strconv.FormatFloat(x, 'g', 6, 64) + suffix
}
