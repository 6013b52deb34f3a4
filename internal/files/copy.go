package files

import (
	"context"
	"errors"
	"io"
)

// Copy is io.Copy for a file so large that Ctrl-C should not wait for its end.
func Copy(ctx context.Context, w io.Writer, r io.Reader) error {
	const chunk = 16 << 20
	for ctx.Err() == nil {
		_, err := io.CopyN(w, r, chunk)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
