package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"unicode/utf8"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"
)

// console shares stderr between log lines and, on a terminal, a status line that stays below them.
// It uses no escape sequences, so it also works on the consoles of Windows.
type console struct {
	out   io.Writer
	width func() int // nil unless out is a terminal

	mu     sync.Mutex
	status string
}

func newConsole(out io.Writer) *console {
	c := &console{out: out}
	if s, ok := out.(*stream); ok && term.IsTerminal(int(s.file.Fd())) && os.Getenv("TERM") != "dumb" {
		c.width = func() int {
			width, _, _ := term.GetSize(int(s.file.Fd()))
			return cmp.Or(width, 80)
		}
	}
	return c
}

// Write prints whole lines above the status.
func (c *console) Write(lines []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := fmt.Fprintf(c.out, "%s%s%s", c.erase(), lines, c.status)
	return len(lines), err
}

func (c *console) showStatus(status string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if status != c.status {
		fmt.Fprint(c.out, c.erase()+status)
		c.status = status
	}
}

// erase also covers the ^C that a terminal echoes after the status.
func (c *console) erase() string {
	if c.status == "" {
		return ""
	}
	return "\r" + strings.Repeat(" ", min(utf8.RuneCountInString(c.status)+len("^C"), c.width()-1)) + "\r"
}

func (c *console) logger() *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		MessageKey: "message", LevelKey: "level", ConsoleSeparator: " ", EncodeDuration: zapcore.StringDurationEncoder,
		EncodeLevel: func(level zapcore.Level, line zapcore.PrimitiveArrayEncoder) {
			if level >= zapcore.WarnLevel {
				line.AppendString("warning:")
			}
		},
	})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(c), zapcore.InfoLevel))
}
