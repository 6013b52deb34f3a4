package plugin

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterArchitecture("exported", exported{Width: 2}, guest.Info{ClassNames: map[guest.Task]string{guest.CausalLM: "Exported"}})
}

// exported uses all that the hook gguf offers. Each plugin has a twin of it, without the mistakes.
type exported struct {
	Width   int    `option:"width"`
	Mistake string `option:"mistake"`
}

func (e exported) Forward(_ guest.Task, tokens guest.Tokens) guest.Tensor {
	return guest.Weight("table.weight", guest.Ones, 4, e.Width).Gather(tokens.IDs)
}

func (e exported) GGUF(file guest.GGUFFile) {
	file.Set("toy.width", e.Width)
	file.Set("toy.epsilon", 0.5)
	file.Set("toy.parallel", true)
	if e.Mistake != "no architecture" {
		file.Set("general.architecture", "toy")
	}
	file.Add(guest.GGUFTensor{Name: "constant", Values: []float64{1, 2.5}})
	if e.Mistake == "no variable" {
		return
	}
	file.Add(guest.GGUFTensor{Name: "plain", Variable: "table.weight"})
	file.Add(guest.GGUFTensor{Name: "arranged", Variable: "table.weight", Transpose: true, Rows: []int{2, 0}})

	switch extra := (guest.GGUFTensor{Name: "extra", Variable: "table.weight"}); e.Mistake {
	case "key twice":
		file.Set("toy.width", 1)
	case "host's key":
		file.Set("tokenizer.chat_template", "")
	case "negative":
		file.Set("toy.depth", -1)
	case "list":
		file.Set("toy.depth", []int{1, 2})
	case "name twice":
		extra.Name = "plain"
		file.Add(extra)
	case "misspelt":
		extra.Variable = "table.wieght"
		file.Add(extra)
	case "row outside":
		extra.Rows = []int{4}
		file.Add(extra)
	case "huge":
		extra.Rows = make([]int, 40)
		file.Add(extra)
	case "both":
		extra.Values = []float64{1}
		file.Add(extra)
	}
}
