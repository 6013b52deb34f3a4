package vocabulary

import (
	"strings"
	"testing"
)

func TestFitAndFind(t *testing.T) {
	for names, want := range map[string]string{
		"pear, Big  apple,big apple.,PEAR,e\u0301,é": "Big apple,pear,é",
		"10,9,9.0,other,-1":                          "-1,9,10,other",
		"y,N,Y,n":                                    "N,y",
		"a,b,c,d,e,f,g,h,i,j,A":                      "A,a,b,c,d,e,f,g,h,i,j",
	} {
		matchCase, _ := MatchCase(strings.Split(names, ","), nil)
		fitted := Fit(strings.Split(names, ","), matchCase)
		if got := strings.Join(fitted, ","); got != want {
			t.Errorf("%s: got %s, want %s", names, got, want)
		}
		index := NewIndex(fitted, matchCase)
		for name := range strings.SplitSeq(names, ",") {
			if at, found := index.Find(name); !found || Key(fitted[at]) != Key(name) {
				t.Errorf("%q is at %d, %v", name, at, found)
			}
		}
		if at, _ := index.Find(fitted[1]); at != 1 {
			t.Errorf("%q is at %d", fitted[1], at)
		}
	}
}
