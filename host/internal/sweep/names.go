package sweep

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/trainhost/trainhost/host/internal/sweepdir"
)

// A run's files add some 50 bytes to its path, and Windows allows 260.
const longestName, longestPart = 80, 24

// unsafeInName matches what some file system, or some shell without quotes, would not take as it is.
var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9._+-]+`)

// folderName returns a name such as 007_lion_learning_rate=0.001_seed=0. The number alone makes it distinct, also where
// case is ignored, and keeps it from being a reserved name. So the rest can be cut freely.
func folderName(number int, axes []sweepdir.Axis, values []string) string {
	name := fmt.Sprintf("%03d", number)
	for i, axis := range axes {
		part := namePart(lastElement(values[i]))
		if key := shortKey(axis.Path, axes); key != "type" || part == "" {
			part = namePart(key) + "=" + part
		}
		if len(name)+len("_")+len(part) <= longestName {
			name += "_" + part
		}
	}
	return name
}

// shortKey returns the path's last key, with the one before it if that is needed to tell the axes apart.
func shortKey(path string, axes []sweepdir.Axis) string {
	keys := strings.Split(path, ".")
	last := keys[len(keys)-1]
	for _, other := range axes {
		if len(keys) > 1 && other.Path != path && strings.HasSuffix(other.Path, "."+last) {
			return keys[len(keys)-2] + "." + last
		}
	}
	return last
}

// lastElement shortens a file's path to its name. It leaves a list or a map as it is.
func lastElement(value string) string {
	if strings.HasPrefix(value, "[") || strings.HasPrefix(value, "{") {
		return strings.Replace(value, "type:", "", 1)
	}
	value = strings.TrimRight(value, `/\"'`)
	return value[strings.LastIndexAny(value, `/\`)+1:]
}

// namePart does not end in a dot, which Windows drops.
func namePart(text string) string {
	words := unsafeInName.Split(text, -1)
	part := strings.Join(strings.Fields(strings.Join(words, " ")), "-")
	return strings.TrimRight(part[:min(len(part), longestPart)], ".-")
}
