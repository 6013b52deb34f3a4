package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/internal/safetext"
)

// missing stands for a value that is not defined.
const missing = "–"

// number has four significant digits, or all those of a whole part.
func number(x float64) string {
	switch size := math.Abs(x); {
	case math.IsNaN(x):
		return missing
	case size >= 1000 && size < 1e12:
		return count(x)
	}
	return shortExponent(strconv.FormatFloat(x, 'g', 4, 64))
}

func shortExponent(text string) string {
	for _, change := range [][2]string{{"e+0", "e"}, {"e+", "e"}, {"e-0", "e-"}} {
		text = strings.Replace(text, change[0], change[1], 1)
	}
	return text
}

func count[N int | int64 | float64](n N) string { return humanize.Comma(int64(math.Round(float64(n)))) }

func plural[N int | int64 | float64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return count(n) + " " + noun
}

func percent(share float64) string {
	if math.IsNaN(share) {
		return missing
	}
	return fmt.Sprintf("%.1f%%", 100*share)
}

func duration(seconds float64) string {
	whole := int(math.Round(seconds))
	switch {
	case seconds < 1:
		return fmt.Sprintf("%.3g ms", min(seconds*1000, 999))
	case whole < 60:
		return fmt.Sprintf("%.1f s", seconds)
	case seconds < time.Hour.Seconds():
		return fmt.Sprintf("%d min %d s", whole/60, whole%60)
	}
	return fmt.Sprintf("%d h %d min", whole/3600, whole/60%60)
}

// visible returns a name with nothing hidden in it, in quotes if it is blank.
func visible(name string) string {
	if name = safetext.Line(name); strings.TrimSpace(name) == "" {
		return "“" + name + "”"
	}
	return name
}

// pieces cuts visible text after each dot and slash that no digit follows, where a long name may wrap.
func pieces(text string) (parts []string) {
	text = safetext.Line(text)
	start := 0
	for i := 1; i < len(text); i++ {
		if (text[i-1] == '.' || text[i-1] == '/') && (text[i] < '0' || text[i] > '9') {
			parts = append(parts, text[start:i])
			start = i
		}
	}
	return append(parts, text[start:])
}

// visibleLines is safetext.Line for each line of text.
func visibleLines(text string) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	for i, line := range lines {
		lines[i] = safetext.Line(line)
	}
	return strings.Join(lines, "\n")
}
