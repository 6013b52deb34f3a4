package model

// programCache holds a model's compiled programs.
type programCache struct{}
