package plugin

import (
	"crypto/sha256"
	"encoding/hex"
	"sync"

	"github.com/trainhost/trainhost/host/internal/stock"
)

// Digest returns a module's SHA-256 in hexadecimal. That of the stock module, which every run and every opened model asks for,
// is computed once.
func Digest(wasm []byte) string {
	if IsStock(wasm) {
		return stockDigest()
	}
	return digest(wasm)
}

var stockDigest = sync.OnceValue(func() string {
	wasm, _ := stock.Wasm() // IsStock has seen it unpack
	return digest(wasm)
})

func digest(wasm []byte) string {
	sum := sha256.Sum256(wasm)
	return hex.EncodeToString(sum[:])
}
