package source

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
)

// layout is the folders of a source's splits. Those of a source that is not divided are its root.
type layout struct {
	train, test, validation *folder
}

// The names of the folders of each split, the preferred one first.
var (
	trainFolders      = []string{"train", "training"}
	testFolders       = []string{"test", "testing"}
	validationFolders = []string{"val", "valid", "validation"}
)

// splitWord finds the name of a split within a longer one, such as training_set, seg_test, TrainData or val2017.
var splitWord = regexp.MustCompile(`(?:^|[^a-z])(?:(train(?:ing)?)|(test(?:ing)?|eval(?:uation)?|hold_?out)|(val(?:id(?:ation)?)?|dev))` +
	`(?:sets?|data(?:set)?|images|imgs|split)?(?:$|[^a-z])`)

// The groups of splitWord.
const (
	trainWord = 1 + iota
	testWord
	validationWord
)

var wordBreak = regexp.MustCompile(`([a-z])([A-Z])`)

func (f *folder) name() string { return filepath.Base(f.path) }

func (f *folder) isNamed(names ...string) bool {
	return slices.Contains(names, strings.ToLower(f.name()))
}

// role returns the group of splitWord that the folder's name has, or 0.
func (f *folder) role() int {
	groups := splitWord.FindStringSubmatch(strings.ToLower(wordBreak.ReplaceAllString(f.name(), "$1 $2")))
	if groups == nil {
		return 0
	}
	return 1 + slices.IndexFunc(groups[1:], func(word string) bool { return word != "" })
}

// findLayout tells the folders of splits from those of classes, and refuses folders that could be either.
func (r *imageReader) findLayout(root *folder) (layout, error) {
	l, whole := root.plainLayout(), layout{train: root, test: root}
	if r.Version1 {
		l.validation = nil
		return l, nil
	}
	if l == whole && r.Trained != nil && root.holdsClasses(r.Trained.Classes) {
		return whole, nil
	}
	byRole := map[int][]*folder{}
	for _, child := range root.folders {
		if len(child.folders) > 0 || r.needsNoClasses() {
			byRole[child.role()] = append(byRole[child.role()], child)
		}
	}
	// One such name may be a class, as freight_train is, unless there is nothing else.
	others, hasTrain := len(byRole[testWord])+len(byRole[validationWord]), len(byRole[trainWord]) > 0
	if l == whole && (!hasTrain || others == 0) && slices.ContainsFunc(root.folders, func(f *folder) bool { return f.role() == 0 }) {
		return whole, root.checkClasses(r.Training && !r.needsNoClasses())
	}
	if l == whole {
		l = layout{}
	}
	if l.test == l.validation || (len(l.test.folders) == 0 && len(byRole[testWord]) > 0) {
		l.test = nil
	}
	for role, split := range []**folder{trainWord: &l.train, testWord: &l.test, validationWord: &l.validation} {
		switch candidates := byRole[role]; {
		case split == nil || *split != nil || len(candidates) == 0:
		case len(candidates) > 1:
			return l, fmt.Errorf("%s has both %.60q and %.60q for one split; name the folders train, val and test, "+
				"or give one as data.train and another as data.test", root.path, candidates[0].name(), candidates[1].name())
		default:
			*split = candidates[0]
		}
	}
	l.test = cmp.Or(l.test, l.validation)
	if l.train == nil && l.test == nil {
		return whole, root.checkClasses(r.Training && !r.needsNoClasses())
	}
	return layout{train: l.train.unwrap(), test: l.test.unwrap(), validation: l.validation.unwrap()}, nil
}

// plainLayout knows only the names that are a single word. A class can be called train too, but it has no classes in it.
func (f *folder) plainLayout() layout {
	find := func(names []string, labelled bool) *folder {
		for _, name := range names {
			for _, child := range f.folders {
				if child.isNamed(name) && (len(child.folders) > 0) == labelled {
					return child
				}
			}
		}
		return nil
	}
	evaluated := slices.Concat(testFolders, validationFolders)
	l := layout{train: find(trainFolders, true), test: find(evaluated, true), validation: find(validationFolders, true)}
	if l.train == nil {
		if slices.ContainsFunc(f.folders, func(child *folder) bool { return !child.isNamed(slices.Concat(trainFolders, evaluated)...) }) {
			return layout{train: f, test: f}
		}
		l.train = find(trainFolders, false)
	}
	l.test = cmp.Or(l.test, find(evaluated, false))
	if l.train == nil && l.test == nil {
		return layout{train: f, test: f}
	}
	return l
}

// unwrap returns the folder that an archive has put between a split and its classes, as in train/train/CLASS, or else f.
func (f *folder) unwrap() *folder {
	if f != nil && len(f.folders) == 1 && len(f.folders[0].folders) > 0 && f.folders[0].role() == f.role() {
		return f.folders[0]
	}
	return f
}

func (f *folder) holdsClasses(classes []string) bool {
	index := vocabulary.NewIndex(classes, false)
	return !slices.ContainsFunc(f.folders, func(child *folder) bool {
		_, isClass := index.Find(child.name())
		return !isClass
	})
}

// checkClasses refuses to train on folders that seem to be parts of the data: all are named as splits are,
// or all hold the same folders and nothing else.
func (f *folder) checkClasses(training bool) error {
	if !training || len(f.folders) < 2 {
		return nil
	}
	first, second := f.folders[0], f.folders[1]
	hasRole := func(role int) bool {
		return slices.ContainsFunc(f.folders, func(child *folder) bool { return child.role() == role })
	}
	if !hasRole(0) && hasRole(trainWord) && (hasRole(testWord) || hasRole(validationWord)) {
		return fmt.Errorf("%s has no labels: %.60q and %.60q are splits, not classes; within each, put the images of a class in a folder "+
			"that has its name", f.path, first.name(), second.name())
	}
	sameName := func(a, b *folder) bool { return strings.EqualFold(a.name(), b.name()) && a.role() == 0 }
	differs := func(child *folder) bool {
		return len(child.images) > 0 || len(child.folders) < 2 || !slices.EqualFunc(child.folders, first.folders, sameName)
	}
	if slices.ContainsFunc(f.folders, differs) {
		return nil
	}
	return fmt.Errorf("%s: %.60q and %.60q hold the same folders, such as %.60q, so either could be the classes; "+
		"if the outer ones are splits, name them train, val and test, and if they are classes, move them into a folder called train",
		f.path, first.name(), second.name(), first.folders[0].name())
}

// unused returns the paths in root that belong to no split.
func (l layout) unused(root *folder) []string {
	paths := slices.Clone(root.images)
	for _, child := range root.folders {
		splits := []*folder{l.train, l.test, l.validation}
		if !slices.Contains(splits, child) && !slices.Contains(splits, child.unwrap()) {
			paths = append(paths, child.path)
		}
	}
	return paths
}
