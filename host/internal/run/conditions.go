package run

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"runtime"
	"slices"

	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/job"
)

// recordConditions stores what `trainhost compare` needs to know of the run, since that reads no data and loads no plugin.
func recordConditions(dir *rundir.Dir, p *prepared, threads int) (err error) {
	spec, plugins := p.engine.job, p.engine.platform.plugins
	c := rundir.Conditions{
		Modes:            metricModes(spec),
		Customized:       spec.Customized(plugins.registry.Catalog()),
		LayersWithLosses: p.engine.model.LayersWithLosses(),
		Modules:          scoringModules(spec, plugins),
	}
	if test := p.data.test; test != nil {
		identity, err := test.Identity()
		if err != nil {
			return fmt.Errorf("reading %s: %w", test.Name, err)
		}
		c.Test, c.TestOrigin = &identity, test.Origin(testSource(spec.Data))
	}
	if p.prior.resumed == nil {
		if c.Init, err = checksumOfStartingWeights(spec.Train); err != nil {
			return err
		}
	} else if earlier, _ := rundir.ReadConditions(dir.Path); earlier != nil { // a damaged file is no reason not to resume
		c.Init = earlier.Init
		c.Threads = earlier.Threads
	}
	threads = cmp.Or(threads, runtime.GOMAXPROCS(0))
	if spec.Strategy.Device == "cpu" && !slices.Contains(c.Threads, threads) {
		c.Threads = append(c.Threads, threads)
	}
	return dir.WriteConditions(c)
}

func testSource(config job.Data) job.Source {
	if config.Test.String() != "" {
		return config.Test
	}
	return config.Train
}

func metricModes(spec *job.Job) map[string]string {
	modes := map[string]string{}
	for _, metric := range spec.Metrics {
		if mode := metric.Mode(); mode != "" {
			modes[metric.Name] = mode
		}
	}
	return modes
}

// scoringModules returns Conditions.Modules.
func scoringModules(spec *job.Job, plugins *plugins) map[string]string {
	var types []string
	for _, loss := range spec.Losses {
		types = append(types, loss.Type)
	}
	for _, metric := range spec.Metrics {
		types = append(types, metric.Type)
	}
	sums := map[string]string{}
	for _, name := range types {
		component, _ := plugins.registry.Find(name)
		for _, module := range plugins.modules[1:] { // the first is the stock one
			if component.Module == module.Module {
				sums[name] = module.SHA256
			}
		}
	}
	return sums
}

func checksumOfStartingWeights(train job.Train) (string, error) {
	if train.Init == "" {
		return "", nil
	}
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	for _, path := range startingFiles(train) {
		if err := copyFile(sum, path); err != nil {
			return "", train.InitPos.Errorf("starting weights: %w", err)
		}
	}
	return fmt.Sprintf("%08x", sum.Sum32()), nil
}

func copyFile(w io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
