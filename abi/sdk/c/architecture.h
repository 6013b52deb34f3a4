// An architecture is a whole pretrained model, named after the model_type of its config.json. Its
// options are the keys of that file which it reads, and its variables have the names and layouts of
// the checkpoint's tensors.
#pragma once

#include "base.h"

// The collection for the variables of a classifier's head, which a checkpoint may lack.
#define TH_HEAD_COLLECTION "head"

// A batch of texts. The batch may be empty.
typedef struct {
  // int32 [batch, time], padded on the right with 0.
  th_tensor ids;
  // bool [batch, time], and false at padding.
  th_tensor mask;
  // int32 [time]. It counts up from 0, or in generation from the number of cached tokens.
  th_tensor positions;
  // int32 [batch, time]: transformers' token_type_ids. It is 0 unless the rows are pairs of texts.
  th_tensor types;
} th_tokens;

// The name of transformers' class, such as GPT2LMHeadModel, for each task that an architecture has.
typedef struct {
  // Logits [batch, time, vocabulary] for the token after each one, which must not see later ones.
  const char *causal_lm;
  // Logits [batch, classes]. The host sets the option num_labels, which the architecture must have.
  const char *classification;
} th_class_names;

// Returns x, whose axis runs over the tokens' positions. In generation it stores x at those
// positions, and returns all that the cache of that name has room for, from position 0 on. The
// caller masks what lies past each position.
th_tensor th_cache(th_tensor x, const char *name, int axis);
