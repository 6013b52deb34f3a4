package table

type selection struct{}
