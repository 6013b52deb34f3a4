package rundir

import (
	"os"
	"path/filepath"
)

const reportFile = "report.html"

// MetricsPath returns the path of metrics.jsonl.
func (d *Dir) MetricsPath() string { return filepath.Join(d.Path, metricsFile) }

// HasReport reports whether there is a report.html.
func (d *Dir) HasReport() bool {
	_, err := os.Lstat(filepath.Join(d.Path, reportFile))
	return err == nil
}

// RemoveReport removes a report that is about to be out of date. If it cannot, WriteReport will say why.
func (d *Dir) RemoveReport() { _ = os.Remove(filepath.Join(d.Path, reportFile)) }

// WriteReport stores report.html whole or not at all. It does not wait for the disk, since nothing depends on the file.
func (d *Dir) WriteReport(page []byte) error {
	draft := filepath.Join(d.Path, ".report.tmp")
	err := os.WriteFile(draft, page, 0o666)
	if err == nil {
		err = os.Rename(draft, filepath.Join(d.Path, reportFile))
	}
	if err != nil {
		_ = os.Remove(draft)
	}
	return err
}
