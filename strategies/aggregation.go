package strategies

import (
	"errors"
	"fmt"
	"strings"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Aggregation says how the values of several replicas become one. Its numbers are part of the plugin ABI.
type Aggregation int32

// The aggregations.
const (
	None Aggregation = iota
	Sum
	Mean
	OnlyFirstReplica
)

var aggregationNames = []string{"NONE", "SUM", "MEAN", "ONLY_FIRST_REPLICA"}

// ParseAggregation reads a name in any letter case. ONLY_FIRST_TOWER is TensorFlow 1's spelling.
func ParseAggregation(name string) (Aggregation, error) {
	spelled := strings.Replace(strings.ToUpper(name), "_TOWER", "_REPLICA", 1)
	for a, known := range aggregationNames {
		if spelled == known {
			return Aggregation(a), nil
		}
	}
	return None, fmt.Errorf("there is no aggregation %q; the choices are %s", name, strings.Join(aggregationNames, ", "))
}

func (a Aggregation) String() string {
	if a < None || a > OnlyFirstReplica {
		return fmt.Sprintf("aggregation %d", int32(a))
	}
	return aggregationNames[a]
}

// check refuses an aggregation that makes no sense for dtype.
func (a Aggregation) check(dtype tensor.DType) error {
	switch {
	case a < None || a > OnlyFirstReplica:
		return fmt.Errorf("there is no %v", a)
	case a == Mean && !dtype.IsFloat():
		return fmt.Errorf("the MEAN of %v values is not exact; use SUM, or a float dtype", dtype)
	case a == Sum && dtype == tensor.Bool:
		return errors.New("bool values have no SUM; use an integer dtype")
	}
	return nil
}
