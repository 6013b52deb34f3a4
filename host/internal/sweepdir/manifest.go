// Package sweepdir describes the directory of a sweep: a manifest, sweep.json, and a run directory for each combination of values.
//
// The manifest lists every run before the first one starts, and holds no outcome. That is known from the run's own
// folder, through rundir.ReadOutcome, so the two cannot disagree after a kill.
package sweepdir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/files"
)

const (
	// ManifestFile is the manifest's name in the sweep's directory.
	ManifestFile = files.SweepManifest
	// MostRuns is the most that one sweep may have.
	MostRuns = 10_000

	version           = 1
	mostManifestBytes = 64 << 20
)

// Manifest is the content of sweep.json. Its text may be anyone's.
type Manifest struct {
	Version int `json:"version"`
	// Threads is that of every run, since the count affects rounding.
	Threads int    `json:"threads"`
	Axes    []Axis `json:"axes"`
	// Runs need not fill the grid of the axes, as a resumed sweep can add some combinations.
	Runs []Run `json:"runs"`
	// Settings is what the job and the flags state for all runs, by path. Inputs has the digests of the modules, the rows and
	// the starting weights, by their role. A resumed sweep must have the same.
	Settings map[string]string   `json:"settings,omitempty"`
	Inputs   map[string][]string `json:"inputs,omitempty"`
	// Pulled has the modules that came from registries, by their references as the job writes those.
	Pulled map[string]Pulled `json:"pulled,omitempty"`
}

// Axis is a swept setting.
type Axis struct {
	// Path is as --set takes it.
	Path string `json:"path"`
	// Values are YAML as the user wrote it, in the order of their first use. No two mean the same.
	Values []string `json:"values"`
}

// Run is one combination.
type Run struct {
	// Dir is the name of a folder beside the manifest. It is missing until the run starts.
	Dir string `json:"dir"`
	// Values has one of the Values of each axis.
	Values []string `json:"values"`
}

// Exists reports whether dir has a manifest.
func Exists(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ManifestFile))
	return err == nil
}

// Read returns the manifest of the sweep in dir, which may be a stranger's.
func Read(dir string) (*Manifest, error) {
	path := filepath.Join(dir, ManifestFile)
	m, err := read(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, files.Cause(err))
	}
	return m, nil
}

func read(path string) (*Manifest, error) {
	if _, err := files.StatRegular(path); err != nil {
		return nil, err
	}
	text, err := files.ReadBounded(path, mostManifestBytes)
	if err != nil {
		return nil, err
	}
	var m Manifest
	err = json.Unmarshal(text, &m)
	if m.Version > version { // its other fields may have other types
		return nil, fmt.Errorf("it has version %d of the format, and this trainhost knows %d; upgrade trainhost", m.Version, version)
	}
	if err == nil {
		err = m.check()
	}
	if err != nil {
		return nil, fmt.Errorf("the sweep's manifest is damaged: %w; restore the file, or name the runs' own folders", err)
	}
	return &m, nil
}

func (m *Manifest) check() error {
	if m.Version < 1 || m.Threads < 1 || len(m.Axes) == 0 || len(m.Runs) == 0 {
		return errors.New("it needs a version, threads, axes and runs")
	}
	if len(m.Runs) > MostRuns {
		return fmt.Errorf("it has more than %d runs", MostRuns)
	}
	folders := map[string]bool{}
	for _, run := range m.Runs {
		if !files.IsPortableName(run.Dir) || strings.Contains(run.Dir, "/") || folders[strings.ToLower(run.Dir)] {
			return fmt.Errorf("%.80q is not the name of a folder of its own", run.Dir)
		}
		folders[strings.ToLower(run.Dir)] = true
		if len(run.Values) != len(m.Axes) {
			return fmt.Errorf("the run %.80q has %d values for %d axes", run.Dir, len(run.Values), len(m.Axes))
		}
		for i, axis := range m.Axes {
			if !slices.Contains(axis.Values, run.Values[i]) {
				return fmt.Errorf("the run %.80q has a value that %.80q lacks", run.Dir, axis.Path)
			}
		}
	}
	return nil
}

// Write stores the manifest in dir, whole or not at all.
func (m *Manifest) Write(dir string) error {
	m.Version = version
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(m); err != nil {
		return err
	}
	if text.Len() > mostManifestBytes {
		return fmt.Errorf("%s would have more than %d MiB; give fewer or shorter values", ManifestFile, mostManifestBytes>>20)
	}
	return files.Replace(filepath.Join(dir, ManifestFile), func(w io.Writer) error {
		_, err := text.WriteTo(w)
		return err
	})
}
