package compare

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/files"
)

// shortSum is how many digits of a checksum are shown.
const shortSum = 8

// module is one of a run's plugins.
type module struct{ name, sha256 string }

func modulesOf(plugins any) (modules []module) {
	list, _ := plugins.([]any)
	for _, item := range list {
		plugin, _ := normalValue(item).(tree)
		name := cmp.Or(plugin.text("path"), fmt.Sprint(item))
		modules = append(modules, module{name: path.Base(name), sha256: cmp.Or(plugin.text("sha256"), name)})
	}
	return modules
}

// stock returns the SHA-256 of the run's stock module, which tells releases apart.
func (r *run) stock() string {
	for _, m := range r.modules {
		if m.name == files.RunStock {
			return m.sha256
		}
	}
	return ""
}

// source is a setting that names a file. That of the test rows is left to classifyTestRows.
type source struct {
	// paths lists where a job may have it.
	paths [][]string
	// content is empty where it is not known. It ends in a checksum.
	content func(*run) string
	// reading is the same for runs that would get the same content from the same file.
	reading func(*run) string
}

var sources = []source{
	{[][]string{{"data", "train"}}, func(r *run) string { return r.trainRows }, readingOfData},
	{[][]string{{"train", "init"}, {"train", "init", "path"}}, initChecksum, func(*run) string { return "" }},
	{[][]string{{"pretrained", "from"}}, (*run).pretrainedSum, func(*run) string { return "" }},
}

func readingOfData(r *run) string {
	return keyOf([]any{r.settings.sub("data").without("train", "test"), r.encoding.columns, r.pretrainedSum(), r.stock()})
}

func (r *run) pretrainedSum() string { return r.settings.text("pretrained", "sha256") }

func initChecksum(r *run) string {
	if r.conditions == nil || r.isStandIn {
		return ""
	}
	return r.conditions.Init
}

// locate returns the map that has the source's name, and its key. The map is nil if the run has no such source.
func (s source) locate(r *run) (parent tree, key string) {
	for _, p := range s.paths {
		if r.settings.text(p...) != "" {
			return r.settings.sub(p[:len(p)-1]...), p[len(p)-1]
		}
	}
	return nil, ""
}

// identifySources rewrites the runs' settings, so that they differ where the runs did and nowhere else. It also sets their testRows.
func identifySources(runs []*run) {
	shortenPaths(runs)
	for _, s := range sources {
		s.mergeNames(runs)
	}
	classifyTestRows(runs)
	for _, s := range sources {
		s.markChanges(runs)
	}
	for _, r := range runs {
		delete(r.settings.sub("pretrained"), "sha256") // its name now says as much
	}
}

// mergeNames gives one name to paths with the same content.
func (s source) mergeNames(runs []*run) {
	byContent, renamed := map[string]string{}, map[string]string{}
	for _, r := range runs {
		if parent, key := s.locate(r); parent != nil && s.content(r) != "" {
			own := parent.text(key)
			name := cmp.Or(byContent[s.content(r)], renamed[own], own)
			byContent[s.content(r)], renamed[own], parent[key] = name, name, name
		}
	}
	for _, r := range runs {
		if parent, key := s.locate(r); parent != nil && s.content(r) == "" {
			parent[key] = cmp.Or(renamed[parent.text(key)], parent.text(key))
		}
	}
}

// markChanges adds a checksum to the name of a file that changed between runs.
func (s source) markChanges(runs []*run) {
	known := filter(runs, func(r *run) bool {
		parent, _ := s.locate(r)
		return parent != nil && s.content(r) != ""
	})
	sameFile := func(r *run) string {
		parent, key := s.locate(r)
		return keyOf([]any{parent[key], s.reading(r)})
	}
	for _, group := range groupBy(known, sameFile) {
		if !varies(group, s.content) {
			continue
		}
		for _, r := range group {
			parent, key := s.locate(r)
			content := s.content(r)
			parent[key] = parent.text(key) + "@" + content[max(len(content)-shortSum, 0):]
		}
	}
}

// absolutePath matches those of any system, and not a separator such as "/".
var absolutePath = regexp.MustCompile(`^(/[^/]|[A-Za-z]:[\\/]|\\\\)`)

// shortenPaths leaves of each absolute path as little as tells it from the others, since the page is handed on.
func shortenPaths(runs []*run) {
	var paths []string
	names := map[string]string{}
	for _, r := range runs {
		r.settings.replaceTexts(func(text string) string {
			if absolutePath.MatchString(text) && names[text] == "" {
				names[text] = lastParts(text, 1)
				paths = append(paths, text)
			}
			return text
		})
	}
	slices.Sort(paths)
	for _, namesakes := range groupBy(paths, func(p string) string { return names[p] }) {
		if len(namesakes) == 1 {
			continue
		}
		for _, twins := range groupBy(namesakes, func(p string) string { return lastParts(p, 2) }) {
			for i, p := range twins {
				if names[p] = lastParts(p, 2); len(twins) > 1 {
					names[p] += fmt.Sprintf(" (%d)", i+1)
				}
			}
		}
	}
	for _, r := range runs {
		r.settings.replaceTexts(func(text string) string { return cmp.Or(names[text], text) })
	}
}

// lastParts never includes the name of a home folder.
func lastParts(absolute string, count int) string {
	parts := strings.Split(strings.TrimRight(strings.ReplaceAll(absolute, `\`, "/"), "/"), "/")
	first := max(len(parts)-count, 1)
	if isHome(parts) {
		first = max(first, homeDepth)
	}
	return ".../" + strings.Join(parts[min(first, len(parts)):], "/")
}
