package oci

import (
	"bytes"
	"context"
	"fmt"
)

// ParseTarget is ParseReference for where a module is to be pushed.
func ParseTarget(text string) (Reference, error) {
	ref, err := ParseReference(text)
	if err == nil && ref.Digest != "" {
		return Reference{}, fmt.Errorf("%v has a digest, which follows from the module; push to oci://REGISTRY/NAME:TAG", ref)
	}
	return ref, err
}

// Push uploads a module, whose file is called title, and points the tag at it. It returns the reference with its digest.
func Push(ctx context.Context, wasm []byte, title string, ref Reference, options Options) (Reference, error) {
	if err := Permit(ctx, ref, options); err != nil {
		return Reference{}, err
	}
	a, err := pack(wasm, title)
	if err != nil {
		return Reference{}, err
	}
	s := newSession(ref, options)
	if err := s.push(ctx, a); err != nil {
		return Reference{}, fmt.Errorf("cannot push %v: %w", ref, s.explain(ctx, "the upload", err))
	}
	ref.Digest = a.manifest.Digest
	return ref, nil
}

// push sends the manifest last, so that a failure leaves the tag as it was.
func (s *session) push(ctx context.Context, a artifact) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	// The config goes first and unasked: a refusal of that has its reason in the body, which an answer to HEAD lacks.
	if err := s.repository.Push(ctx, a.config.Descriptor, bytes.NewReader(a.config.content)); err != nil {
		return err
	}
	exists, err := s.repository.Exists(ctx, a.layer.Descriptor)
	if err == nil && !exists {
		err = s.repository.Push(ctx, a.layer.Descriptor, bytes.NewReader(a.layer.content))
	}
	if err != nil {
		return err
	}
	return s.repository.PushReference(ctx, a.manifest.Descriptor, bytes.NewReader(a.manifest.content), s.ref.Tag)
}
