package run

import (
	"context"
	"fmt"

	"github.com/trainhost/trainhost/host/internal/hub"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tokenizer"
)

// OpenTokenizer loads a model's tokenizer alone. A failure counts as a mistake in the source, as it does in a job.
func OpenTokenizer(ctx context.Context, from string, env Environment) (*tokenizer.Tokenizer, error) {
	loaded, err := loadTokenizer(ctx, from, env)
	if err != nil && ctx.Err() == nil {
		return nil, &job.Error{Err: err}
	}
	return loaded, err
}

func loadTokenizer(ctx context.Context, from string, env Environment) (*tokenizer.Tokenizer, error) {
	named := &job.Job{Pretrained: &job.Pretrained{From: from}}
	if err := confineBaseModel(named, env.Root); err != nil {
		return nil, err
	}
	source, err := hub.ParseSource(named.Pretrained.From)
	if err != nil {
		return nil, err
	}
	repository, err := hub.Open(ctx, source, env.hubOptions(notices{logger: env.Logger}))
	if err != nil {
		return nil, err
	}
	files, err := tokenizer.Read(func(name string) ([]byte, error) { return repository.ReadFile(ctx, name) })
	if err != nil {
		return nil, err
	}
	loaded, err := tokenizer.Load(files)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", from, err)
	}
	return loaded, nil
}
