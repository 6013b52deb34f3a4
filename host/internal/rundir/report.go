package rundir

// HasReport reports whether there is a report.html.
func (d *Dir) HasReport() bool { return d.has(reportFile) }

// RemoveReport removes a report that is about to be out of date. If it cannot, WriteReport will say why.
func (d *Dir) RemoveReport() { _ = d.root.Remove(reportFile) }

// WriteReport stores report.html whole or not at all. It does not wait for the disk, since nothing depends on the file.
func (d *Dir) WriteReport(page []byte) error {
	const draft = ".report.tmp"
	if err := d.checkHeld(); err != nil {
		return err
	}
	err := d.root.WriteFile(draft, page, 0o666)
	if err == nil {
		err = d.root.Rename(draft, reportFile)
	}
	if err != nil {
		_ = d.root.Remove(draft)
	}
	return err
}
