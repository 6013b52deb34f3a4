package safetensors

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/trainhost/trainhost/internal/files"
)

// ReadMetadata returns the header's __metadata__, or nil if it has none.
func ReadMetadata(path string) (map[string]string, error) {
	metadata, err := readMetadata(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, files.Cause(err))
	}
	return metadata, nil
}

func readMetadata(path string) (map[string]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	header, err := readHeader(file, info.Size())
	if err != nil {
		return nil, err
	}
	var parsed struct {
		Metadata map[string]string `json:"__metadata__"`
	}
	if err := json.Unmarshal(header, &parsed); err != nil {
		return nil, fmt.Errorf("the header is damaged: %w", err)
	}
	return parsed.Metadata, nil
}
