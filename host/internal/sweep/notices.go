package sweep

import (
	"fmt"
	"hash/maphash"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/trainhost/trainhost/internal/safetext"
)

// notices passes on each message once, though every run has much the same to say.
//
// What a rehearsal has said is not said again. Of other messages, those that differ only in their numbers are of one kind.
// The first run that gives a kind goes on giving it, under its name, and the others' warnings are counted.
type notices struct {
	logger *zap.Logger
	seed   maphash.Seed

	mu sync.Mutex
	// The keys are hashes, since plugins may print much.
	rehearsed map[uint64]bool
	kinds     map[uint64]*kind
	warnings  []*kind
}

type kind struct {
	owner *combination
	// first and others are set for a warning.
	first  string
	others map[*combination]bool
}

var number = regexp.MustCompile(`[-+]?\d[\d.,]*(e[-+]?\d+)?`)

func newNotices(logger *zap.Logger) *notices {
	return &notices{logger: logger, seed: maphash.MakeSeed(), rehearsed: map[uint64]bool{}, kinds: map[uint64]*kind{}}
}

func (n *notices) inform(format string, args ...any) {
	n.logger.Info(safetext.Line(fmt.Sprintf(format, args...)))
}

func (n *notices) warnOnce(format string, args ...any) {
	n.ofRehearsals().Warn(safetext.Line(fmt.Sprintf(format, args...)))
}

func (n *notices) ofRehearsals() *zap.Logger {
	return n.filtered(func(entry zapcore.Entry) (string, bool) {
		key := maphash.String(n.seed, entry.Message)
		isNew := !n.rehearsed[key]
		n.rehearsed[key] = true
		return entry.Message, isNew
	})
}

func (n *notices) ofRun(c *combination) *zap.Logger {
	name := safetext.Line(filepath.Base(c.Dir))
	return n.filtered(func(entry zapcore.Entry) (string, bool) {
		if n.rehearsed[maphash.String(n.seed, entry.Message)] {
			return "", false
		}
		key := maphash.String(n.seed, number.ReplaceAllString(strings.ReplaceAll(entry.Message, name, ""), "0"))
		k := n.kinds[key]
		if k == nil {
			k = &kind{owner: c}
			n.kinds[key] = k
			if entry.Level >= zapcore.WarnLevel {
				k.first = entry.Message
				k.others = map[*combination]bool{}
				n.warnings = append(n.warnings, k)
			}
		}
		if k.owner != c && k.others != nil {
			k.others[c] = true
		}
		if strings.Contains(entry.Message, name) {
			return entry.Message, k.owner == c
		}
		return name + ": " + entry.Message, k.owner == c
	})
}

// summarize comes once all runs have ended.
func (n *notices) summarize() {
	for _, k := range n.warnings {
		if len(k.others) > 0 {
			n.inform("%s had the warning \"%.40s...\" too", english.Plural(len(k.others), "other run", ""), k.first)
		}
	}
}

// filtered returns a logger that asks rewrite, under the lock, for the text of each message and whether to show it.
func (n *notices) filtered(rewrite func(zapcore.Entry) (string, bool)) *zap.Logger {
	locked := func(entry zapcore.Entry) (string, bool) {
		n.mu.Lock()
		defer n.mu.Unlock()
		return rewrite(entry)
	}
	return n.logger.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return filterCore{core, locked} }))
}

type filterCore struct {
	zapcore.Core
	rewrite func(zapcore.Entry) (string, bool)
}

func (f filterCore) With(fields []zapcore.Field) zapcore.Core {
	return filterCore{f.Core.With(fields), f.rewrite}
}

func (f filterCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !f.Enabled(entry.Level) {
		return checked
	}
	message, isShown := f.rewrite(entry)
	if !isShown {
		return checked
	}
	entry.Message = message
	return f.Core.Check(entry, checked)
}
