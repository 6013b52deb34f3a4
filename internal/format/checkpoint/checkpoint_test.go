package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

func sample(step int64) *State {
	value := func(x float64) *tensor.Tensor {
		return tensor.FromFloat64s(tensor.Float32, tensor.Shape{1}, []float64{x})
	}
	best := &Evaluation{Step: 1, Batches: 2, Scores: map[string]Number{"test_loss": 0.1, "test_other": Number(math.Inf(1))}}
	return &State{
		Job: "model: []", Data: "rows", Step: step, Batches: 2 * step, LossScale: 1024, CalmSteps: 3, Loss: 1.0 / 3, LearningRate: 0.01, Records: 9,
		Latest: best, Watch: Watch{Goal: "min", Best: best, Mark: 0.1, Waited: 1}, End: &End{Batches: 99, Records: 10, Model: 7, Test: best},
		Variables:   map[string][]*tensor.Tensor{"a/w": {value(1)}, "best/mean": {value(3), value(4), value(5)}},
		BestWeights: map[string]*tensor.Tensor{"a/w": value(2)},
	}
}

func encoded(t testing.TB, s *State) []byte {
	var out bytes.Buffer
	if err := s.Encode(&out); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func decoded(content []byte) (*State, error) {
	return Decode(bytes.NewReader(content), int64(len(content)))
}

func summed(body []byte) []byte {
	return binary.LittleEndian.AppendUint32(slices.Clone(body), crc32.Checksum(body, castagnoli))
}

func storeOf(t *testing.T, steps ...int64) Store {
	store := Store{Path: filepath.Join(t.TempDir(), "checkpoints")}
	for _, step := range steps {
		if err := store.Save(sample(step), 2); err != nil {
			t.Fatal(err)
		}
	}
	return store
}

// The fixture stands for the checkpoints that users have, so it must never be regenerated.
func TestEveryReleaseReadsFormat1(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format1.ckpt")
	if err != nil {
		t.Fatal(err)
	}
	for _, content := range [][]byte{fixture, encoded(t, sample(5))} {
		if got, err := decoded(content); err != nil || !reflect.DeepEqual(got, sample(5)) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestAnyDamageShows(t *testing.T) {
	whole := encoded(t, sample(5))
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 4
		for _, content := range [][]byte{flipped, whole[:i]} {
			if _, err := decoded(content); err == nil || errors.Is(err, ErrNewer) {
				t.Fatalf("damage at byte %d gave %v", i, err)
			}
		}
	}
}

func TestANewerFormatIsRefusedAndNotPassedOver(t *testing.T) {
	store, content := storeOf(t, 9, 10), encoded(t, sample(10))
	content[len(magic)] = version + 1
	paths, _ := store.Files()
	if err := os.WriteFile(paths[1], summed(content[:len(content)-sumBytes]), 0o666); err != nil {
		t.Fatal(err)
	}
	if _, _, err := store.Latest(); !errors.Is(err, ErrNewer) || !strings.Contains(err.Error(), "format 3") {
		t.Errorf("got %v", err)
	}
}

func TestAFullDiskHarmsNoEarlierCheckpoint(t *testing.T) {
	store := storeOf(t, 8, 9, 10)
	for _, step := range []int64{10, 11} {
		err := store.save(step, func(w io.Writer) error {
			_, _ = w.Write(make([]byte, 1<<16))
			return syscall.ENOSPC
		}, 1)
		left, _ := os.ReadDir(store.Path)
		state, damaged, _ := store.Latest()
		if !errors.Is(err, syscall.ENOSPC) || len(left) != 2 || damaged != nil || !reflect.DeepEqual(state, sample(10)) {
			t.Errorf("got %v, the files %v and the state %+v", err, left, state)
		}
	}
}

// The fuzzer changes what the checksum covers, or it would never get past that.
func FuzzDecode(f *testing.F) {
	whole := encoded(f, sample(5))
	f.Add(whole[:len(whole)-sumBytes])
	f.Fuzz(func(t *testing.T, body []byte) {
		state, err := decoded(summed(body))
		if err != nil {
			return
		}
		once := encoded(t, state)
		if again, err := decoded(once); err != nil || !bytes.Equal(encoded(t, again), once) {
			t.Errorf("an accepted state changes when it is written and read: %v", err)
		}
	})
}

func TestSlotsOfAnyNumbersStayInTheFileUntilTheyAreRead(t *testing.T) {
	store, state := storeOf(t), sample(1)
	state.Variables["a/w:count"] = []*tensor.Tensor{tensor.FromFloat64s(tensor.Int32, tensor.Shape{2}, []float64{6, 7})}
	if err := store.Save(state, 1); err != nil {
		t.Fatal(err)
	}
	got, _, err := store.LatestStreamed()
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a/w", "a/w:count"} {
		stream, isStream := got.Streams[name]
		if !isStream {
			t.Fatalf("%s is in memory", name)
		}
		if value, err := stream.Load(); err != nil || !bytes.Equal(value.Data, state.Variables[name][0].Data) {
			t.Errorf("%s is %v, %v", name, value, err)
		}
	}
	delete(state.Variables, "a/w")
	delete(state.Variables, "a/w:count")
	if !reflect.DeepEqual(got.Variables, state.Variables) {
		t.Errorf("the replica-local variables are %v, want %v", got.Variables, state.Variables)
	}
}
