//go:build !unix

package codecache

// checkPrivate relies on the access list that dir inherits, which in a Windows profile admits its user alone.
func checkPrivate(string) error { return nil }
