//go:build !unix

package sandbox

// checkPrivate relies on the access list that dir inherits, which in a Windows profile admits its user alone.
func checkPrivate(string) error { return nil }
