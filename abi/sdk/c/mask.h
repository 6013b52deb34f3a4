// A mask tells a tensor's real positions from its padding. It holds bools in the shape of the
// tensor's first axes, such as [batch, time] for [batch, time, width], and is false at padding.
// TH_NO_TENSOR stands for no mask.
//
// A layer that treats each position on its own needs no code for masks: the host follows them
// through its ops. One that mixes positions calls th_split_mask on its input, and th_with_mask on
// an output that still has positions.
#pragma once

#include "base.h"

th_tensor th_mask_of(th_tensor x);

// x with that mask in place of its own.
th_tensor th_with_mask(th_tensor x, th_tensor mask);

typedef struct {
  th_tensor values, mask;
} th_split;

// x without its mask, and the mask. The caller then answers for keeping the padding out of its
// results.
th_split th_split_mask(th_tensor x);

// x with value wherever there is a mask and it is false. It lines up with x's first axes.
th_tensor th_fill_masked(th_tensor x, th_tensor mask, double value);

// Appends axes of length 1 until x has that rank, so that it broadcasts from the first axis on.
th_tensor th_expand_to(th_tensor x, int rank);
