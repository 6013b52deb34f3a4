package job

import (
	"slices"
	"strings"
	"testing"
)

func TestAnAxisIsCutOnlyBetweenValues(t *testing.T) {
	for list, want := range map[string][]string{
		`1e-3, 0.01 ,null`:                     {`1e-3`, `0.01`, `null`},
		`[3, 3],[[1, 2], [3]],5`:               {`[3, 3]`, `[[1, 2], [3]]`, `5`},
		`{type: sgd, momentum: 0.9},adam`:      {`{type: sgd, momentum: 0.9}`, `adam`},
		`{a: "}", b: ['],']},x`:                {`{a: "}", b: ['],']}`, `x`},
		`"a,b",'c'',d',"e\",f",""`:             {`"a,b"`, `'c'',d'`, `"e\",f"`, `""`},
		`bob's.csv,ann's.csv,a[1.csv,b].csv`:   {`bob's.csv`, `ann's.csv`, `a[1.csv`, `b].csv`},
		`random:8:3,oci://r.example/a:1,k=v`:   {`random:8:3`, `oci://r.example/a:1`, `k=v`},
		`C:\data\a.csv,"1",1,1.5,true,"true"`:  {`C:\data\a.csv`, `"1"`, `1`, `1.5`, `true`, `"true"`},
		`9007199254740992,9007199254740993`:    {`9007199254740992`, `9007199254740993`},
		`1e-30,2e-30,1e30,2e30,0.1,0.10000001`: {`1e-30`, `2e-30`, `1e30`, `2e30`, `0.1`, `0.10000001`},
	} {
		axis, err := ParseAxis("a.b=" + list)
		var got []string
		for _, value := range axis.Values {
			got = append(got, value.Text)
		}
		if err != nil || axis.Path != "a.b" || !slices.Equal(got, want) {
			t.Errorf("%s: got %q and %v, want %q", list, got, err, want)
		}
	}
}

func TestMistakesInAnAxis(t *testing.T) {
	for text, want := range map[string]string{
		`a`:                     "write PATH=A,B,C",
		`=1,2`:                  "a path is keys joined by dots",
		`a..b=1`:                "a path is keys joined by dots",
		`a=`:                    "a value is empty",
		`a=1,,2`:                "a value is empty",
		`a=1,`:                  "a value is empty",
		`a=1e-3,0.01,0.001`:     "1e-3 and 0.001 are the same value",
		`a=1,1.0`:               "1 and 1.0 are the same value",
		`a=adam,"adam"`:         `adam and "adam" are the same value`,
		`a=[1,2],[1, 2.0]`:      "are the same value",
		`a=null,~`:              "are the same value",
		`a=1,[2,3`:              "--over a=[2,3: invalid YAML",
		`a="open,b`:             "invalid YAML",
		`a={b: 1, b: 2},{b: 3}`: "appears twice",
	} {
		if _, err := ParseAxis(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
