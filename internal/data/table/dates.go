package table

type dateField struct{}
