package tooltest

// ballast counts as live heap. Nothing touches it, so it takes no memory.
var ballast []byte

// CollectSeldom is for the init of tests that make much garbage beside a small heap, and so would spend a fifth of their time
// collecting it. Unlike a higher GOGC, it adds no more to a large heap than to a small one.
func CollectSeldom() {
	if ballast == nil {
		ballast = make([]byte, 192<<20)
	}
}
