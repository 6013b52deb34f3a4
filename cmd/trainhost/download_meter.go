package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/safetext"
)

// smallDownload is the size under which a file is not worth a line.
const smallDownload = 8 << 20

// showDownloads returns a function that shows them: in the status on a terminal, and as a line now and then elsewhere.
func showDownloads(screen *console) func(host.Download) {
	var nextLine time.Time
	return func(d host.Download) {
		if max(d.Done, d.Total) < smallDownload {
			return
		}
		file, size := safetext.Line(d.File), humanize.IBytes(uint64(d.Done))
		if d.Done == d.Total {
			screen.showStatus("")
			fmt.Fprintf(screen, "downloaded %s, %s\n", file, size)
			return
		}
		if d.Total > 0 {
			size += fmt.Sprintf(" of %s (%d%%)", humanize.IBytes(uint64(d.Total)), 100*d.Done/d.Total)
		}
		line := fmt.Sprintf("downloading %s: %s", file, size)
		switch {
		case screen.width != nil:
			screen.showStatus(fmt.Sprintf("%.*s", max(screen.width()-len("^C "), 0), line))
		case time.Now().After(nextLine):
			nextLine = time.Now().Add(lineInterval)
			fmt.Fprintln(screen, line)
		}
	}
}
