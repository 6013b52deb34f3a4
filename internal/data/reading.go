package data

// Reading holds what was decided while the training source's files were read, so that later files are read alike.
type Reading struct{}

// migrateReading records how an encoding of version 1 had its files read.
func (e *Encoding) migrateReading() {}
