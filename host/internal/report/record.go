package report

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"

	"github.com/trainhost/trainhost/internal/format/tfevents"
)

// record is a line of metrics.jsonl.
type record struct {
	step               int64
	hasStep            bool
	skipped, evaluated bool
	scalars            []tfevents.Scalar
}

// parser reads the flat objects of metrics.jsonl. Unlike encoding/json, it allocates only for a new key.
type parser struct {
	names   map[string]string // by their JSON
	scalars []tfevents.Scalar
}

// parse returns a record that is valid until the next call.
func (p *parser) parse(line []byte) (r record) {
	r.scalars = p.scalars[:0]
	for key, value, rest := cutField(line); key != nil; key, value, rest = cutField(rest) {
		switch name := p.name(key); name {
		case "step":
			step, err := strconv.ParseInt(string(value), 10, 64)
			r.step, r.hasStep = step, err == nil
		case Skipped:
			r.skipped = true
		default:
			r.evaluated = r.evaluated || name == Epoch
			if string(value) == "null" {
				r.scalars = append(r.scalars, tfevents.Scalar{Tag: name, Value: float32(math.NaN())})
			} else if number, err := strconv.ParseFloat(string(value), 32); err == nil {
				r.scalars = append(r.scalars, tfevents.Scalar{Tag: name, Value: float32(number)})
			}
		}
	}
	p.scalars = r.scalars
	return r
}

func (p *parser) name(key []byte) string {
	if name, known := p.names[string(key)]; known {
		return name
	}
	name := string(key)
	_ = json.Unmarshal(key, &name) // a damaged key stays as it is
	p.names[string(key)] = string(bytes.ToValidUTF8([]byte(name), []byte("\ufffd")))
	return p.names[string(key)]
}

// cutField returns the next key with its quotes, or nil, and its value.
func cutField(text []byte) (key, value, rest []byte) {
	start := bytes.IndexByte(text, '"')
	if start < 0 {
		return nil, nil, nil
	}
	end := start + 1
	for ; end < len(text) && text[end] != '"'; end++ {
		if text[end] == '\\' {
			end++
		}
	}
	if end >= len(text) {
		return nil, nil, nil
	}
	value, rest, _ = bytes.Cut(text[end+1:], []byte(","))
	return text[start : end+1], bytes.Trim(value, ": }\r\n"), rest
}
