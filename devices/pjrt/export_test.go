package pjrt

// CompileText compiles StableHLO that a GPU would never get.
func CompileText(card *H100, text string) (Module, error) {
	optimized, err := card.topology.Compile(text, 1)
	return Module{StableHLO: text, Optimized: optimized}, err
}
