package tfevents

import (
	"bytes"
	"encoding/hex"
	"reflect"
	"testing"
	"time"
)

func TestRecordMatchesTensorBoardsWriter(t *testing.T) {
	// What tensorboard's RecordWriter writes for the same Event.
	const want = "290000000000000037ff5f0009000000000000f83f10ac022a1b0a0b0a046c6f7373150000003f0a0c0a05626e2fc3a915000000c0a99ea011"
	got := Append(nil, Event{Time: time.UnixMilli(1500), Step: 300, Scalars: []Scalar{{"loss", 0.5}, {"bn/é", -2}}})
	if hex.EncodeToString(got) != want {
		t.Errorf("got  %x\nwant %s", got, want)
	}
}

func TestReaderStopsAtDamage(t *testing.T) {
	file := AppendStart(nil, time.Now())
	var events []Event
	var ends []int
	for step := range int64(3) {
		events = append(events, Event{Time: time.UnixMicro(1.8e15 + step), Step: step << 33, Scalars: []Scalar{{"a", 1}, {string(make([]byte, 200)), 2}}})
		file = Append(file, events[step])
		ends = append(ends, len(file))
	}
	expect := func(how string, file []byte, at int) {
		var got, want []Event
		for i, end := range ends {
			if end <= at {
				want = append(want, events[i])
			}
		}
		reader := NewReader(bytes.NewReader(file))
		for e, ok := reader.Next(); ok; e, ok = reader.Next() {
			got = append(got, e)
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("%s at byte %d: got %v, want %v", how, at, got, want)
		}
	}
	expect("whole", file, len(file))
	for at := range file {
		expect("cut", file[:at], at)
		flipped := bytes.Clone(file)
		flipped[at] ^= 0x10
		expect("flipped", flipped, at)
	}
}
