package job

import "github.com/trainhost/trainhost/abi"

// AllLinear is the target that stands for every matrix that is multiplied, but those of the head.
const AllLinear = "all-linear"

// Lora trains a low-rank adapter for each of some weights, and freezes the weights themselves. Its settings have PEFT's meaning.
type Lora struct {
	Rank           int
	Alpha, Dropout float64
	// Targets holds names of modules or their last parts, or only AllLinear.
	Targets []string
	Pos     Position
}

var loraSchema = schema{owner: "pretrained: lora", options: []abi.Option{
	{Name: "rank", Type: abi.TypeInt, Default: 16, Min: new(1.0), Max: new(65536.0)},
	{Name: "alpha", Type: abi.TypeFloat, Above: new(0.0)},
	{Name: "dropout", Type: abi.TypeFloat, Default: 0, Min: new(0.0), Below: new(1.0)},
	{Name: "targets", Type: abi.TypeStrings, Default: AllLinear},
}}

// readLora takes true for the defaults, and false for none.
func readLora(n *node) (*Lora, error) {
	if n.isNull() || n.value == false {
		return nil, nil
	}
	if n.value == true {
		n = &node{value: []entry{}, pos: n.pos}
	}
	options, err := loraSchema.bindMap(n, n.pos)
	if err != nil {
		return nil, err
	}
	lora := &Lora{
		Rank: int(valueOf[int64](options, "rank")), Alpha: valueOf[float64](options, "alpha"),
		Dropout: valueOf[float64](options, "dropout"), Targets: valueOf[[]string](options, "targets"), Pos: n.pos,
	}
	if lora.Alpha == 0 {
		lora.Alpha = 2 * float64(lora.Rank)
	}
	if len(lora.Targets) == 0 {
		return nil, n.get("targets").pos.Errorf("pretrained: lora: targets is empty; leave it out to adapt every linear layer")
	}
	return lora, nil
}

func (l *Lora) fields() fields {
	return fields{}.add("rank", l.Rank).add("alpha", l.Alpha).add("dropout", l.Dropout).add("targets", l.Targets)
}
