package trace

func (c *call) EnclosingTPUContext() (Handle, error) {
	if !c.tracer.InTPUContext() {
		return 0, nil
	}
	name := "inference"
	if c.pass.mode.Training {
		name = "training"
	}
	if err := c.spend(4 * entryBytes); err != nil {
		return 0, err
	}
	return c.add(&record{"name": []string{name}, "replicas": []int64{int64(c.tracer.Strategy().Replicas())}})
}

func (c *call) OutsideBegin() error {
	return c.enter(&region{kind: outsideRegion, undo: c.tracer.Outside()})
}

func (c *call) OutsideEnd(results []Handle) error { return c.leaveWith(outsideRegion, results) }
