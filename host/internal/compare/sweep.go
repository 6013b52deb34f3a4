package compare

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/host/internal/sweepdir"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
)

// sweep is the runs of a manifest that have started.
type sweep struct {
	axes    []sweepdir.Axis
	members []member
}

type member struct {
	*run
	// values has one for each axis.
	values []string
}

func (f *finder) addSweep(dir string) error {
	manifest, err := sweepdir.Read(dir)
	if err != nil {
		return err
	}
	s := &sweep{axes: manifest.Axes}
	f.sweeps = append(f.sweeps, s)
	for _, listed := range manifest.Runs {
		runDir := filepath.Join(dir, listed.Dir)
		if !has(runDir, files.RunJob) && !has(runDir, files.RunFailure) {
			if err := f.addWaiting(runDir); err != nil {
				return err
			}
			continue
		}
		r, err := f.add(runDir)
		if err != nil {
			return err
		}
		r.isInSweep = true
		s.members = append(s.members, member{r, listed.Values})
	}
	return nil
}

// addFromSweep is for a run that failed at its first step and is named without its sweep, as by a shell's pattern.
func (f *finder) addFromSweep(dir, path string) error {
	r, err := f.add(dir)
	if err != nil {
		return err
	}
	sweepDir := filepath.Dir(path)
	manifest, err := sweepdir.Read(sweepDir)
	if err != nil {
		return err
	}
	s := &sweep{axes: manifest.Axes}
	for _, listed := range manifest.Runs {
		runDir := filepath.Join(sweepDir, listed.Dir)
		if runDir == path {
			s.members = append(s.members, member{r, listed.Values})
		} else if has(runDir, files.RunJob) {
			s.members = append(s.members, member{&run{dir: runDir}, listed.Values})
		}
	}
	f.sweeps = append(f.sweeps, s)
	return nil
}

// completeStandIns gives settings to the runs that failed at their first step, and so left no job file.
func (s *sweep) completeStandIns() error {
	donors := filter(s.members, func(m member) bool { return !m.isStandIn })
	for _, m := range s.members {
		if m.isStandIn && m.settings == nil {
			if err := s.borrowSettings(m, donors); err != nil {
				return fmt.Errorf("%s: %w", m.dir, err)
			}
		}
	}
	return nil
}

// borrowSettings takes the job of the most similar run, and changes the values in which the two differ.
func (s *sweep) borrowSettings(m member, donors []member) error {
	donor := member{run: &run{jobText: []byte("{}")}, values: make([]string, len(s.axes))}
	if len(donors) > 0 {
		donor = slices.MinFunc(donors, func(a, b member) int { return distance(a.values, m.values) - distance(b.values, m.values) })
	}
	if donor.jobText == nil { // it is not among the runs that are compared
		if err := donor.readDescription(); err != nil {
			return err
		}
	}
	var overrides []job.Override
	for i, axis := range s.axes {
		if m.values[i] != donor.values[i] {
			overrides = append(overrides, job.Set(axis.Path+"="+m.values[i]))
		}
	}
	m.encoding = donor.encoding
	m.hasValidation = donor.hasValidation
	if donor.conditions != nil {
		borrowed := *donor.conditions
		borrowed.Threads = nil
		m.conditions = &borrowed
	}
	return m.setJob(donor.jobText, overrides...)
}

// distance counts a differing name, such as an optimizer's, far above a number, since a name brings other options with it.
func distance(a, b []string) (total int) {
	for i := range a {
		if a[i] == b[i] {
			continue
		}
		if _, err := strconv.ParseFloat(a[i], 64); err == nil {
			total++
		} else {
			total += len(a)
		}
	}
	return total
}
