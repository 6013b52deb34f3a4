package abi

import (
	"embed"
	"io/fs"
)

// A folder alone would leave out the files whose names start with an underscore, as some of Python's do.
//
//go:embed guest sdk sdk/python/trainhost/*.py
var sources embed.FS

// SDKSources returns the source of the SDKs: Go's in the folder guest, and each other language's in sdk/LANGUAGE.
func SDKSources() fs.FS { return sources }
