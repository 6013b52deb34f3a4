package job

import (
	"maps"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/abi"
)

func bindWithMethods(text string, sets ...string) (*Job, error) {
	all := maps.Clone(catalog)
	for _, component := range []abi.Component{
		{Name: "sam", Kind: abi.KindMethod, Options: []abi.Option{{Name: "rho", Type: abi.TypeFloat, Default: 0.05}}},
		{Name: "gan", Kind: abi.KindMethod, OwnLoss: true},
		{Name: "low_rank", Kind: abi.KindOptimizer, LearningRate: 0.02, Options: []abi.Option{
			{Name: "rank", Type: abi.TypeInt, Default: 4},
		}},
		{Name: "no_rate", Kind: abi.KindOptimizer},
	} {
		all[component.Name] = Definition{Component: component}
	}
	var overrides []Override
	for _, set := range sets {
		overrides = append(overrides, Set(set))
	}
	j, err := Parse("job.yaml", []byte(text), overrides...)
	if err != nil {
		return nil, err
	}
	return j, j.Bind(all)
}

func TestAStoredJobKeepsItsMethodAndItsGroups(t *testing.T) {
	j, err := bindWithMethods(small, "loss=null", "method={type: gan, host: {output: [bn, 'bn:y', 'bn:mean']}}",
		"optimizer.groups=[{type: low_rank, host: {rank: 2}}, {variables: dense, rank: 8}]")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, j.Outputs(), []Ref{{Layer: "bn"}, {Layer: "bn", Output: "mean"}})
	equal(t, j.ComponentTypes(), []string{"dense", "norm", "sgd", "low_rank", "gan"})
	again, err := bindWithMethods(string(j.YAML("")))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, string(again.YAML("")), string(j.YAML("")))
	equal(t, again.Outputs(), j.Outputs())
}

func TestAGroupWithATypeStartsAfresh(t *testing.T) {
	j, err := bindWithMethods(small, "optimizer.momentum=0.5", `optimizer.groups=[
		{variables: "*", momentum: 0.9, learning_rate: 1}, {type: low_rank, host: {rank: [2, 4]}},
		{variables: dense, host: {rank: 2}, rank: 8}, {variables: dense_1, type: sgd}]`)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name string
		rank int
		want Rule
	}{
		{"dense/bias", 1, Rule{"sgd", Options{"momentum": 0.9}, 0}},
		{"dense/kernel", 2, Rule{"low_rank", Options{"rank": int64(8)}, 1}},
		{"conv/kernel", 4, Rule{"low_rank", Options{"rank": int64(4)}, 1}},
		{"dense_1/kernel", 2, Rule{"sgd", Options{"momentum": 0.5}, NoGroup}},
	} {
		rule, err := j.Optimizer.RuleFor(c.name, nil, c.rank)
		equal(t, err, nil)
		equal(t, rule, c.want)
	}
	equal(t, j.Optimizer.Groups[1].LearningRate.At(0), 0.02)
}

func TestMistakesInAMethodOrAGroup(t *testing.T) {
	for sets, want := range map[string]string{
		"method=sma":                                  `no loaded module has the method "sma"; did you mean "sam"?`,
		"method=sgd":                                  "is optimizer, not method",
		"method=sam; method.rh=1":                     `has no option "rh"`,
		"method=sam; loss=null":                       "sam minimizes the job's loss, so the job needs one",
		"method={type: gan, output: bn}":              "output goes under the key host",
		"method={type: gan, host: {output: nowhere}}": `method: output: the model has no layer "nowhere"`,

		"optimizer.groups=[{type: low_rank}]":                             "needs variables, collections or a rank",
		"optimizer.groups=[{variables: bn, rank: 2}]":                     "rank goes under the key host",
		"optimizer.groups=[{host: {rank: -1}}]":                           "rank must be at least 0",
		"optimizer.groups=[{variables: bn, type: lowrank}]":               `did you mean "low_rank"?`,
		"optimizer.groups=[{variables: bn, type: no_rate}]":               "no_rate has no default learning rate",
		"optimizer.groups=[{variables: bn, type: low_rank, momentum: 0}]": `low_rank has no option "momentum"`,
	} {
		_, err := bindWithMethods(small, strings.Split(sets, "; ")...)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave: %v\nwant: %s", sets, err, want)
		}
	}
}

func TestNoModelIsChosenWithoutALoss(t *testing.T) {
	_, err := ParseBuiltin("built-in job", []byte(small), Set("data.train=points.csv"), Set("loss=null"), Set("method=gan"))
	if err == nil || !strings.Contains(err.Error(), "write a job file with a model") {
		t.Errorf("it gave %v", err)
	}
}
