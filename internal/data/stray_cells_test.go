package data

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/data/table"
)

func TestAShortScaleIsNoMeasurement(t *testing.T) {
	tableOf := func(cells string) string {
		return "a,label\n" + strings.Repeat(strings.ReplaceAll(cells+"|", "|", ",1\n"), 3)
	}
	for _, cells := range []string{
		"1st|2nd|3rd|4th|5th|6th|7th|8th|9th|10th|11th|12th",
		"< 1 year|1 year|2 years|3 years|4 years|5 years|6 years|7 years|8 years|9 years|10+ years",
	} {
		set, _ := loadTelling(t, written(t, "a.csv", tableOf(cells)), classes)
		if field := set.Encoding.Columns[0].Fields[0]; field.Kind != table.Text || len(field.Categories) < 11 {
			t.Errorf("%s: got %+v", cells, field)
		}
	}
	weights := tableOf("500 g|1 kg|2 kg|3 kg|4 kg|5 kg|6 kg|7 kg|8 kg|9 kg|10 kg")
	expectError(t, written(t, "a.csv", weights), classes, "numbers with units")
}

func TestALaterTableIsOfferedOnlyWaysOutThatWork(t *testing.T) {
	config := written(t, "a.csv", "size,day,label\n1,2021-03-04,0\n2,2021-05-06,1\n")
	set, _ := loadTelling(t, config, classes)
	for text, want := range map[string]string{"big,2021-03-04": "trained on numbers", "1,soon": "trained on dates"} {
		_, err := openForPrediction(t, set, config, "size,day\n"+text+"\n", Options{})
		expectWords(t, err, want, "empty it")
		if strings.Contains(fmt.Sprint(err), "data.text_columns") {
			t.Errorf("%s: predict cannot take that key: %v", text, err)
		}
	}
}

func TestIDsOfWholeNumbersStayOut(t *testing.T) {
	text := "size,Unnamed: 0,RowNumber,Sl.No,customerid,EmployeeNumber,paid,label\n"
	for i := range 30 {
		text += fmt.Sprintf("%d.5,%[1]d,%[1]d,%[1]d,%d,%[2]d,%[2]d,%d\n", i, i*7%31, i%2)
	}
	set, _ := loadTelling(t, written(t, "a.csv", text), classes)
	if fields := set.Encoding.Columns[0].Fields; len(fields) != 2 || fields[1].Name != "paid" {
		t.Errorf("got %+v", fields)
	}
}
