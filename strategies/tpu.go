package strategies

// tpuKind traces each step inside a replicate context, which an accelerator runs as one program on every core.
var tpuKind = kind{replicates: true}

// InTPUContext reports whether the code being traced is inside a TPU replicate context.
func (t *Trace) InTPUContext() bool { return t.strategy.kind.replicates && !t.Origin.OnHost }

// Outside leaves the TPU context, if there is one, until restore is called.
func (t *Trace) Outside() (restore func()) {
	was := t.Origin.OnHost
	t.Origin.OnHost = t.strategy.kind.replicates
	return func() { t.Origin.OnHost = was }
}
