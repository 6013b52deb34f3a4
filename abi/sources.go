package abi

import (
	"embed"
	"io/fs"
)

//go:embed guest sdk
var sources embed.FS

// SDKSources returns the source of the SDKs: Go's in the folder guest, and each other language's in sdk/LANGUAGE.
func SDKSources() fs.FS { return sources }
