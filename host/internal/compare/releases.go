package compare

import "slices"

// fillOlderDefaults is for runs of several releases. An option that one release never wrote, and the others left false or 0,
// is no difference.
func fillOlderDefaults(runs []*run) {
	releases := groupBy(runs, (*run).stock)
	if len(releases) == 1 {
		return
	}
	owners := make([][]tree, len(releases))
	for i, release := range releases {
		for _, r := range release {
			owners[i] = append(owners[i], r.settings)
		}
	}
	fillZeros(owners)
}

// fillZeros takes the same map of each run, grouped by release.
func fillZeros(releases [][]tree) {
	all := slices.Concat(releases...)
	for _, key := range unionOfKeys(all) {
		children := make([][]tree, len(releases))
		for i, release := range releases {
			for _, t := range release {
				if child := t.sub(key); child != nil {
					children[i] = append(children[i], child)
				}
			}
			fillZero(release, all, key)
		}
		fillZeros(children)
	}
}

func fillZero(release, all []tree, key string) {
	for _, same := range groupBy(release, func(t tree) string { return t.text("type") }) {
		if slices.ContainsFunc(same, func(t tree) bool { return t[key] != nil }) {
			continue
		}
		isDonor := func(t tree) bool { return t.text("type") == same[0].text("type") && (t[key] == false || t[key] == 0.0) }
		if i := slices.IndexFunc(all, isDonor); i >= 0 {
			for _, t := range same {
				t[key] = all[i][key]
			}
		}
	}
}
