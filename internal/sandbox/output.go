package sandbox

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"github.com/trainhost/trainhost/internal/safetext"
)

const (
	// maxLineSize is where a line of output is cut.
	maxLineSize = 1000
	// recentLines is how many lines a trap carries.
	recentLines = 8
	// maxDumpLines is how far into a goroutine dump the plugin's own frame is looked for.
	maxDumpLines = 200
)

var (
	// crashHeader matches the line with which Go's runtime starts to report a crash.
	crashHeader = regexp.MustCompile(`^(panic: |fatal error: )`)
	// dumpHeader matches the line after the report's message, where the stacks start.
	dumpHeader = regexp.MustCompile(`^(goroutine \d+ .*\]|runtime stack):$`)
)

// output turns what a guest prints into lines for the log, and keeps the last few to explain a trap.
type output struct {
	module  *Module
	partial []byte
	recent  []string
	// held counts the lines of recent that look like a crash report. The trap's
	// error will show those, so they reach the log only if no trap comes.
	held int
	// dump holds the stacks that follow a crash report.
	dump []string
	// muted drops all further text.
	muted bool
}

func (o *output) write(text []byte) {
	for len(text) > 0 && !o.muted {
		line, rest, complete := bytes.Cut(text, []byte{'\n'})
		o.partial = append(o.partial, line[:min(len(line), maxLineSize-len(o.partial))]...)
		if complete {
			o.endLine()
		}
		text = rest
	}
}

func (o *output) endLine() {
	line := string(bytes.TrimSpace(o.partial))
	o.partial = o.partial[:0]
	if line == "" {
		return
	}
	if o.dump != nil || o.held > 0 && dumpHeader.MatchString(line) {
		if len(o.dump) < maxDumpLines {
			o.dump = append(o.dump, line)
		}
		return
	}
	switch {
	case o.held == recentLines:
		return // The start of a long report says the most.
	case o.held > 0 || crashHeader.MatchString(line):
		o.held++
	default:
		o.log(line)
	}
	if len(o.recent) == recentLines {
		o.recent = o.recent[1:]
	}
	o.recent = append(o.recent, line)
}

func (o *output) log(line string) {
	limit, size := o.module.runtime.limits.Output, int64(len(line)+1)
	switch total := o.module.logged.Add(size); {
	case total <= limit:
		o.module.logger.Info(clean(line))
	case total-size <= limit:
		o.module.logger.Warn(fmt.Sprintf("the plugin printed more than %s, so the rest is dropped; raise --max-plugin-output to see it", formatSize(limit)))
	}
}

func clean(line string) string { return safetext.Line(strings.ReplaceAll(line, "\t", " ")) }

// finish logs what is left at the end of a call.
func (o *output) finish() {
	o.endLine()
	for _, line := range o.recent[len(o.recent)-o.held:] {
		o.log(line)
	}
	o.recent, o.held, o.dump = nil, 0, nil
}

// lastWords returns the last lines of the running call, with a goroutine dump cut down to one place.
func (o *output) lastWords() []string {
	o.endLine()
	o.held = 0
	var lines []string
	for _, line := range o.recent {
		lines = append(lines, clean(line))
	}
	if place := crashSite(o.dump); place != "" {
		lines = append(lines, "at "+clean(place))
	}
	return lines
}

// crashSite returns the first file and line of a goroutine dump outside Go's runtime.
// A frame is a line with the function and a line such as "file.go:12 +0x3".
func crashSite(dump []string) string {
	for i := 1; i < len(dump); i++ {
		function := dump[i-1]
		inRuntime := strings.HasPrefix(function, "runtime.") || strings.HasPrefix(function, "internal/") || strings.HasPrefix(function, "panic(")
		if place, _, _ := strings.Cut(dump[i], " +0x"); !inRuntime && strings.Contains(place, ".go:") {
			return place
		}
	}
	return ""
}
