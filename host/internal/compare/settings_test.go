package compare

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
)

func TestOnlyChosenSettingsAreShown(t *testing.T) {
	const lion = "optimizer={type: lion, learning_rate: 0.0001, beta_1: 0.95, weight_decay: 0.1}"
	chose := func(paths ...string) func(*rundir.Conditions) {
		return func(c *rundir.Conditions) { c.Customized = paths }
	}
	expectSettings(t, comparing(t, scored(1), scored(2, lion)), "optimizer.type")
	decaying := scored(2, lion).under(chose("optimizer.weight_decay"))
	expectSettings(t, comparing(t, scored(1), decaying), "optimizer.type", "optimizer.weight_decay")
	expectSettings(t, comparing(t, scored(1), scored(2, lion, "optimizer.clipnorm=1")), "optimizer.type", "optimizer.clipnorm")
	expectSettings(t, comparing(t, scored(1), scored(2, lion), scored(3, "optimizer.beta_1=0.5")), "optimizer.type", "optimizer.beta_1")
	older := scored(2, lion).with(func(s *stored) { s.isOlder = true })
	expectSettings(t, comparing(t, scored(1), older), "optimizer.type", "optimizer.learning_rate")

	c := comparing(t, scored(1), scored(2, "method={type: sam, rho: 0.05}", "train.early_stopping={patience: 2}"))
	expectSettings(t, c, "method.type", "train.early_stopping")
	expectColumn(t, c, "train.early_stopping", "-", "{patience: 2}")

	c = comparing(t, scored(1), scored(2, "optimizer.learning_rate={type: cosine_decay, alpha: 0}"),
		scored(3, "optimizer.learning_rate={type: cosine_decay, alpha: 0.1}"))
	expectColumn(t, c, "optimizer.learning_rate", "0.001", "cosine_decay", "cosine_decay")
	expectColumn(t, c, "optimizer.learning_rate.alpha", "-", "0", "0.1")
}

func TestModelsWithOtherLayers(t *testing.T) {
	c := comparing(t, scored(1), scored(2, `model=[{type: dense, name: hidden, inputs: [input], units: 16},
 {type: batch_norm, name: bn, inputs: [hidden], momentum: 0.9}, {type: dense, name: logits, inputs: [bn], units: 2}]`))
	expectSettings(t, c, "model", "model.hidden.units")
	expectColumn(t, c, "model", "-", "bn")
}

func TestModulesDifferByTheirContent(t *testing.T) {
	with := func(name, sum string) string {
		return fmt.Sprintf("plugins=[{path: plugins/stock.wasm, sha256: aaaaaaaaaa}, {path: plugins/%s, sha256: %s}]", name, sum)
	}
	expectColumn(t, comparing(t, scored(1, with("bn.wasm", "bbbbbbbbbb")), scored(2, with("bn.wasm", "cccccccccc")), scored(3)),
		"plugins", "bn.wasm@bbbbbbbb", "bn.wasm@cccccccc", "-")
	expectColumn(t, comparing(t, scored(1, with("bn.wasm", "b")), scored(2, with("renamed.wasm", "b"), seed(1))), "seeds", "2")
	expectSettings(t, comparing(t, scored(1), scored(2, with("mine.wasm", "b"), "optimizer.type=mine")), "optimizer.type")
	// An option that the other release did not have yet is no difference.
	expectSettings(t, comparing(t, scored(1), scored(2, "plugins.0.sha256=b", "optimizer.weight_decay=null")), "plugins")
	expectSettings(t, comparing(t, scored(1, "data.new=false"), scored(2, "plugins.0.sha256=b")), "plugins")
	// Nor is one that a replacement lacks, unless a job has set it.
	replaced := scored(2, with("adam.wasm", "b"), "optimizer.beta_1=null")
	chosen := scored(1).under(func(c *rundir.Conditions) { c.Customized = []string{"optimizer.beta_1"} })
	expectSettings(t, comparing(t, scored(1), replaced), "plugins")
	expectSettings(t, comparing(t, chosen, replaced), "optimizer.beta_1", "plugins")
}

func TestPathsDifferByTheirContent(t *testing.T) {
	trained := func(loss float64, path, checksum string) stored {
		state := &checkpoint.State{Data: "9 rows with checksum " + checksum, Step: 30, End: &checkpoint.End{}}
		return scored(loss, "data.train="+path, rate(loss)).with(func(s *stored) { s.checkpoint = state })
	}
	expectSettings(t, comparing(t, trained(1, "/a/rows.csv", "11111111"), trained(2, "/b/copy.csv", "11111111")), "optimizer.learning_rate")
	expectColumn(t, comparing(t, trained(1, "/a/rows.csv", "11111111"), trained(2, "/a/rows.csv", "22222222")),
		"data.train", ".../rows.csv@11111111", ".../rows.csv@22222222")
	expectColumn(t, comparing(t, trained(1, "/d/v1/x.csv", "1"), trained(2, "/home/ada/x.csv", "2"), trained(3, "/home/bob/x.csv", "3")),
		"data.train", ".../v1/x.csv", ".../x.csv (1)", ".../x.csv (2)")

	expectSettings(t, comparing(t, scored(1, "data.test=/a/test.csv"), scored(2, "data.test=/b/copy.csv")))

	from := func(path, checksum string) stored {
		return scored(1, "train.init="+path).under(func(c *rundir.Conditions) { c.Init = checksum })
	}
	expectSettings(t, comparing(t, from("/a/one", "1"), from("/a/two", "1")))
	expectSettings(t, comparing(t, from("/a/one", "1"), from("/a/two", "2")), "train.init")
}

func TestOnlyRunsWithTheSameTestRowsAreRanked(t *testing.T) {
	narrower := func(s *stored) { s.encoding = fmt.Sprintf(fixtureEncoding, 1, "", "") }
	older := func(s *stored) { s.isOlder = true }
	for name, test := range map[string]struct {
		other  stored
		isSame bool
	}{
		"another path":                 {scored(1, "data.train=/b/copy.csv"), true},
		"a changed file":               {scored(1).under(testedOn("3333", "22")), false},
		"fewer inputs":                 {scored(1, "data.drop_columns=[a]").under(testedOn("3333", "22")).with(narrower), true},
		"fewer inputs, other targets":  {scored(1, "data.drop_columns=[a]").under(testedOn("3333", "44")).with(narrower), false},
		"equal targets of another set": {scored(1).under(readFrom("9", "3333", "22")).with(narrower), false},
		"fewer inputs of a copy":       {scored(1, "data.train=/b/copy.csv").under(testedOn("3333", "22")).with(narrower), true},
		"no test split":                {scored(1, rate(1)).under(func(c *rundir.Conditions) { c.Test = nil }), false},
		"unrecorded":                   {scored(1, "data.shuffle=false").with(older), true},
		"unrecorded, another split":    {scored(1, "data.validation_split=0.5").with(older), false},
		"unrecorded, another path":     {scored(1, "data.train=/b/copy.csv").with(older), false},
	} {
		t.Run(name, func(t *testing.T) {
			c := comparing(t, scored(2), test.other)
			expectNote(t, c, "different test rows, and cannot be ranked", !test.isSame)
			expectNote(t, c, "1 run has no checksum", name == "unrecorded")
			if test.isSame {
				expectColumn(t, c, "#", "1", "2")
			} else {
				expectColumn(t, c, "#", "-", "-")
			}
		})
	}
}

func TestARunThatDroppedAColumnDoesNotJoinTwoSetsOfTestRows(t *testing.T) {
	narrower := scored(2, "data.drop_columns=[a]").under(testedOn("3333", "22"))
	narrower.encoding = fmt.Sprintf(fixtureEncoding, 1, "", "")
	reordered, changed := scored(3, rate(1)).under(readFrom("8", "1111", "55")), scored(4, rate(2)).under(readFrom("9", "4444", "22"))
	expectColumn(t, comparing(t, scored(1), narrower, reordered, changed), "run", "a", "b", "c", "|", "d")
}

func TestATableNamesTheSettingThatGaveItsTestRows(t *testing.T) {
	half := func(sets ...string) stored {
		return scored(1, append(sets, "data.validation_split=0.5")...).under(testedOn("3333", "44"))
	}
	tables := comparing(t, scored(1), scored(2, rate(1)), half(), half(rate(1))).Tables()
	for i, want := range []string{"With data.validation_split 0.2.", "With data.validation_split 0.5."} {
		if !strings.Contains(tables[i].Title, want) {
			t.Errorf("%q lacks %q", tables[i].Title, want)
		}
	}
}

func TestSeedsThatChoseTheTestRowsHaveATableEach(t *testing.T) {
	seeded := func(loss float64, sets ...string) stored {
		return scored(loss, sets...).with(func(s *stored) {
			s.isOlder, s.encoding = true, fmt.Sprintf(fixtureEncoding, 2, "", `, "first_version": 1`)
		})
	}
	c := comparing(t, seeded(1), seeded(2, seed(1)), seeded(0.9, rate(1)), seeded(2.1, rate(1), seed(1)))
	expectColumn(t, c, "run", "c", "a", "|", "b", "d")
	expectNote(t, c, "as split by seed 0; .../rows.csv as split by seed 1", true)
}
