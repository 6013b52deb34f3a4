package run

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/job"
)

// shownPaths spells paths for a report, which users hand on: relative to the job's folder, and never with the user's name.
type shownPaths struct {
	// base is the job's folder, and user the name of the home folder.
	base, user string
	// known lists the paths of the job and the run, both as given and absolute, the longest first.
	known []string
}

func newShownPaths(j *job.Job, runDir string) shownPaths {
	home, _ := os.UserHomeDir()
	s := shownPaths{base: absolute(filepath.Dir(j.Path)), user: filepath.Base(home)}
	given := []string{j.Path, j.Data.Train.Path, j.Data.Test.Path, j.Train.Init, runDir}
	if j.Pretrained != nil && !j.Pretrained.IsOnHub() {
		given = append(given, j.Pretrained.From)
	}
	for _, plugin := range j.Plugins {
		if !plugin.IsInRegistry() {
			given = append(given, plugin.Path)
		}
	}
	for _, path := range given {
		if path != "" {
			s.known = append(s.known, absolute(path))
		}
		// A bare name gives nothing away, and may be an ordinary word.
		if path != "" && filepath.Dir(filepath.Clean(path)) != "." {
			s.known = append(s.known, path)
		}
	}
	slices.SortFunc(s.known, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return s
}

func absolute(path string) string {
	whole, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	return whole
}

// path keeps only the name of a file that lies further off than a folder beside the job's, since the way there names its owner.
func (s shownPaths) path(path string) string {
	path = absolute(path)
	relative, err := filepath.Rel(s.base, path)
	if err == nil && filepath.IsLocal(relative) && !s.namesUser(relative) {
		return filepath.ToSlash(relative)
	}
	way := strings.Split(filepath.ToSlash(relative), "/")
	downwards := slices.DeleteFunc(slices.Clone(way), func(step string) bool { return step == ".." })
	if err == nil && len(downwards) <= 2 && !s.namesUser(relative) {
		return strings.Join(way, "/")
	}
	if s.namesUser(filepath.Base(path)) {
		return "~"
	}
	return ".../" + filepath.Base(path)
}

func (s shownPaths) namesUser(path string) bool {
	return slices.Contains(strings.Split(filepath.ToSlash(path), "/"), s.user)
}

// value is for text in the job, of which only some is a path: a separator or a rename rule may start with a slash too.
func (s shownPaths) value(text string) string {
	if !filepath.IsAbs(text) {
		return text
	}
	_, err := os.Lstat(text)
	if slices.Contains(s.known, text) || (err == nil && filepath.Dir(text) != text) {
		return s.path(text)
	}
	return text
}

// otherPath is an absolute path of two steps or more, such as that of a source file in a plugin's panic.
const otherPath = `(?:[A-Za-z]:)?(?:[/\\][^\s/\\"':;,()]+){2,}`

// message is for prose.
func (s shownPaths) message(text string) string {
	var patterns []string
	for _, path := range s.known {
		if len(path) > 1 {
			quoted := regexp.QuoteMeta(strings.ToValidUTF8(path, "\ufffd"))
			patterns = append(patterns, quoted+`[^\s"':;,()]*`) // with the rest of a path below it
		}
	}
	pattern := regexp.MustCompile(`(^|[\s"'(=])(` + strings.Join(append(patterns, otherPath), "|") + `)`)
	return pattern.ReplaceAllStringFunc(text, func(match string) string {
		parts := pattern.FindStringSubmatch(match)
		return parts[1] + s.path(parts[2])
	})
}
