package isa

// Every arm64 machine that Go runs on has NEON.
func vectorLevels() []Level { return []Level{NEON} }

func machineFeatures() (present, fast Features) { return 0, 0 }
