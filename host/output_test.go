package host_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestPredictReplacesOnlyACSVOfPredictions(t *testing.T) {
	source := tableFile(t, "a,price,tax", 20, func(_ int, random *rand.Rand) string {
		return fmt.Sprintf("%v,%v,%v", random.Float64(), random.Float64(), random.Float64())
	})
	model := openRun(t, trainOn(t, source, "data.label=[price, tax]", "train.steps=1"))
	for header, isPrediction := range map[string]bool{
		"y_price,y_tax": true, "y_rent": true, "y_0,y_1": true, "file,class,y_cat,y_dog": true, "y_true,y_pred": false, "a,y_0": false,
	} {
		content := header + "\n1,0\n"
		path := textFile(t, "out.csv", content)
		_, err := model.PredictFile(t.Context(), source, path)
		if replaced := string(readFile(t, "", path)) != content; replaced != isPrediction || (err == nil) != isPrediction {
			t.Errorf("%s: replaced is %v, and the error %v", header, replaced, err)
		}
	}
}
