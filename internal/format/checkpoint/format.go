package checkpoint

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

// A checkpoint is the magic, the version (4 bytes), the JSON's length (8), the JSON, the tensors as safetensors, and
// the CRC-32C of all that (4). Every version keeps the first two and the last, so that damage never passes for a newer one.
const (
	magic = "trainckp"
	// Version 1 is laid out alike, and has every variable. Since 2, those that a pretrained model keeps fixed are left out.
	version = 2

	prefixBytes = int64(len(magic)) + 4 + 8
	sumBytes    = 4

	// A tensor is called OWNER/VARIABLE, where the owner is this or a replica's number.
	bestOwner = "best"
	// firstOwner starts the name of a variable's first copy.
	firstOwner = "0/"
	// maxCount is beyond any run, and leaves room for arithmetic.
	maxCount = 1 << 53
)

// ErrNewer is wrapped by the error for a whole checkpoint that this release cannot read.
var ErrNewer = errors.New("upgrade trainhost to resume this run")

// Encode writes the state's bytes.
func (s *State) Encode(w io.Writer) error {
	header, err := json.Marshal(s)
	if err != nil {
		return err
	}
	tensors := map[string]*tensor.Tensor{}
	for name, copies := range s.Variables {
		for replica, t := range copies {
			tensors[strconv.Itoa(replica)+"/"+name] = t
		}
	}
	for name, t := range s.BestWeights {
		tensors[bestOwner+"/"+name] = t
	}
	sources := map[string]func(io.Writer) error{}
	for name, stream := range s.Streams {
		tensors[firstOwner+name] = &tensor.Tensor{DType: stream.Type.DType, Shape: stream.Type.Shape}
		sources[firstOwner+name] = stream.WriteTo
	}
	sum := crc32.New(castagnoli)
	summed := io.MultiWriter(w, sum)
	prefix := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32([]byte(magic), version), uint64(len(header)))
	if _, err := summed.Write(append(prefix, header...)); err != nil {
		return err
	}
	if err := safetensors.EncodeFrom(summed, tensors, sources); err != nil {
		return err
	}
	_, err = w.Write(binary.LittleEndian.AppendUint32(nil, sum.Sum32()))
	return err
}

// Decode reads a state from the size bytes of r, and allocates in proportion to them.
func Decode(r io.ReaderAt, size int64) (*State, error) {
	return decode(r, size, func(string, tensor.Type, int64) bool { return true })
}

// decode asks load about each tensor, with its offset in r. Those that it refuses have no Data.
func decode(r io.ReaderAt, size int64, load func(key string, t tensor.Type, offset int64) bool) (*State, error) {
	headerBytes, err := checkFrame(r, size)
	if err != nil {
		return nil, err
	}
	s := &State{}
	if err := json.NewDecoder(io.NewSectionReader(r, prefixBytes, headerBytes)).Decode(s); err != nil {
		return nil, fmt.Errorf("its header is invalid: %w", err)
	}
	if min(s.Step, s.Records, int64(s.CalmSteps)) < 0 || s.Batches < s.Step || s.Batches > maxCount || s.LossScale < 0 {
		return nil, errors.New("its counters are out of range")
	}
	start := prefixBytes + headerBytes
	length := size - sumBytes - start
	section := io.NewSectionReader(r, start, length)
	tensors, err := safetensors.DecodeChosen(section, length, func(key string, t tensor.Type, offset int64) bool {
		return load(key, t, start+offset)
	})
	if err != nil {
		return nil, err
	}
	return s, s.adopt(tensors)
}

// mostHeaderBytes is far above a job file and the confusion matrices of four evaluations.
const mostHeaderBytes = 64 << 20

// DecodeHeader reads a state without its tensors. So it takes no time however large those are, and cannot verify the checksum.
func DecodeHeader(r io.Reader) (*State, error) {
	prefix := make([]byte, prefixBytes)
	if _, err := io.ReadFull(r, prefix); err != nil || string(prefix[:len(magic)]) != magic {
		return nil, errors.New("it does not start as a checkpoint does")
	}
	if binary.LittleEndian.Uint32(prefix[len(magic):]) > version {
		return nil, ErrNewer
	}
	s := &State{}
	if err := json.NewDecoder(io.LimitReader(r, mostHeaderBytes)).Decode(s); err != nil {
		return nil, fmt.Errorf("its header is invalid: %w", err)
	}
	return s, nil
}

// checkFrame verifies the magic, the checksum and the version, and returns the JSON's length.
func checkFrame(r io.ReaderAt, size int64) (int64, error) {
	if size < prefixBytes+sumBytes {
		return 0, fmt.Errorf("it has only %d bytes", size)
	}
	all, sum := io.NewSectionReader(r, 0, size), crc32.New(castagnoli)
	prefix := make([]byte, prefixBytes)
	if _, err := io.ReadFull(io.TeeReader(all, sum), prefix); err != nil {
		return 0, err
	}
	if string(prefix[:len(magic)]) != magic {
		return 0, errors.New("it does not start as a checkpoint does")
	}
	if _, err := io.CopyN(sum, all, size-prefixBytes-sumBytes); err != nil {
		return 0, err
	}
	var want uint32
	if err := binary.Read(all, binary.LittleEndian, &want); err != nil {
		return 0, err
	}
	found, headerBytes := binary.LittleEndian.Uint32(prefix[len(magic):]), binary.LittleEndian.Uint64(prefix[len(magic)+4:])
	switch {
	case sum.Sum32() != want:
		return 0, errors.New("its checksum is wrong, so it was cut short or altered")
	case found > version:
		return 0, fmt.Errorf("it has checkpoint format %d, and this release reads up to %d: %w", found, version, ErrNewer)
	case headerBytes > uint64(size-prefixBytes-sumBytes):
		return 0, errors.New("its header is longer than the file")
	}
	return int64(headerBytes), nil
}

// adopt sorts the tensors into variables and best weights.
func (s *State) adopt(tensors map[string]*tensor.Tensor) error {
	s.Variables = map[string][]*tensor.Tensor{}
	for _, key := range slices.Collect(maps.Keys(tensors)) {
		switch owner, name, _ := strings.Cut(key, "/"); owner {
		case bestOwner:
			if s.BestWeights == nil {
				s.BestWeights = map[string]*tensor.Tensor{}
			}
			s.BestWeights[name] = tensors[key]
			delete(tensors, key)
		case "0":
			for replica := 1; tensors[key] != nil; replica++ {
				s.Variables[name] = append(s.Variables[name], tensors[key])
				delete(tensors, key)
				key = strconv.Itoa(replica) + "/" + name
			}
		}
	}
	if len(tensors) > 0 {
		return fmt.Errorf("tensor %.200q belongs to no variable", slices.Min(slices.Collect(maps.Keys(tensors))))
	}
	return nil
}
